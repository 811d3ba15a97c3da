"""Weights and activations that the built-in models share."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import checked_key, stream, to_device
from .._errors import InputError, choice

ACTIVATIONS = {
    "tanh": jnp.tanh,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
    "sigmoid": jax.nn.sigmoid,
    "relu": jax.nn.relu,
}


def initial_weights(
    widths: list[int], init: str, key: PRNGKeyArray | None
) -> tuple[Float[Array, "inputs outputs"], ...]:
    """One matrix between each two neighbouring widths."""
    shapes = tuple(pairwise(widths))
    if choice("init", init, ("glorot", "zeros")) == "zeros":
        return tuple(to_device(np.zeros(shape)) for shape in shapes)
    if key is None:
        raise InputError("init='glorot' needs a key.")
    return _glorot(checked_key(key), shapes)


@jax.jit(static_argnums=1)
def _glorot(key: PRNGKeyArray, shapes: tuple[tuple[int, int], ...]) -> tuple[Array, ...]:
    # One draw for all layers compiles once; drawing in float32 pairs the two precisions.
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    draws = jax.random.uniform(stream(key, "weights"), (ends[-1],), "float32", -1, 1).astype(float)
    return tuple(
        part.reshape(shape) * (6 / sum(shape)) ** 0.5
        for part, shape in zip(jnp.split(draws, ends[:-1]), shapes, strict=True)
    )
