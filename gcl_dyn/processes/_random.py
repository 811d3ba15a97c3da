"""Random draws. With a known key they come back in NumPy, where shaping them compiles nothing."""

import math
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import checked_key, host_generator, namespace, stream
from .._errors import InputError

_AT_LEAST = 2**12  # draws; their number is rounded up, since each new one is compiled anew


def uniform(key: PRNGKeyArray, purpose: str, *shape: int) -> Any:
    size = math.prod(shape)
    drawn = _uniform(stream(checked_key(key), purpose), max(_AT_LEAST, 1 << size.bit_length()))
    return namespace(drawn).asarray(drawn)[:size].reshape(shape)


@partial(jax.jit, static_argnums=1)
def _uniform(key: PRNGKeyArray, size: int) -> Float[Array, " size"]:
    return jax.random.uniform(key, (size,))


def normal(uniform: Float[Array, "..."]) -> Float[Array, "..."]:
    """Normal draws from uniform ones, by the inverse distribution function. Call it under `jit`."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - (1 - np.finfo(uniform.dtype).epsneg))


def generator(key: PRNGKeyArray | None, purpose: str) -> np.random.Generator:
    """NumPy's own draws, for what is never traced."""
    if key is None:
        raise InputError(f"A random {purpose} needs a key.")
    return host_generator(checked_key(key), purpose)
