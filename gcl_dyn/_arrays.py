"""Small helpers for values that may be traced."""

import math
import zlib
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, Float, PRNGKeyArray

from ._errors import InputError, number

Scalar = Float[Array, ""]

with jax.ensure_compile_time_eval():
    _UNTRANSFORMED = get_opaque_trace_state()


def traced(tree: Any) -> bool:
    """Whether any leaf is only known once a JAX transformation runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))  # pyright: ignore


def namespace(*trees: Any) -> Any:
    """NumPy, which compiles nothing, unless an array is traced."""
    return jnp if traced(trees) else np


def transformed() -> bool:
    """Whether a JAX transformation is running. Its tracers may hide in a closure."""
    return get_opaque_trace_state() != _UNTRANSFORMED


def hyperparameter(name: str, value: Any, *limits: float, positive: bool = False) -> Scalar:
    """A checked number, held as an array so that a new value does not recompile."""
    if traced(value):
        return jnp.asarray(value, float)
    return to_device(np.float64(number(name, value, *limits, positive=positive)))


def to_device(array: Any) -> Any:
    """Floats get JAX's current precision. Unlike `jnp.asarray`, this compiles nothing."""
    if isinstance(array, np.ndarray | np.generic) and array.dtype.kind == "f":
        array = array.astype(jnp.result_type(float), copy=False)
    return jax.device_put(array)


def cast[Tree](tree: Tree, dtype: Any) -> Tree:
    """Give every floating leaf one precision."""

    def convert(leaf: Any) -> Any:
        return leaf.astype(dtype) if eqx.is_inexact_array(leaf) and leaf.dtype != dtype else leaf

    return jax.tree.map(convert, tree)


def take[Tree](tree: Tree, index: Any) -> Tree:
    """Index the leading axis of every array."""
    return jax.tree.map(lambda leaf: leaf[index] if eqx.is_array(leaf) else leaf, tree)


def nbytes(tree: Any) -> int:
    """What a tree of arrays, or of their shapes, takes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def add[Tree](first: Tree, second: Tree, scale: Any = 1) -> Tree:
    return jax.tree.map(lambda a, b: a + scale * b, first, second)


def squared_norm(tree: Any) -> Scalar:
    return sum((jnp.vdot(leaf, leaf) for leaf in jax.tree.leaves(tree)), start=0)  # pyright: ignore


def row_sums(array: Float[Array, "*rows width"]) -> Float[Array, "*rows"]:
    """As a product, which a CPU does three times as fast as a reduction over a short axis."""
    return jnp.matmul(array, jnp.ones(array.shape[-1], array.dtype), precision="highest")


def linear(
    h: Float[Array, "*rows inputs"], weight: Float[Array, "inputs outputs"]
) -> Float[Array, "*rows outputs"]:
    """`h @ weight`, in the form whose gradient a CPU finds fastest: that of two matrices, with the
    weight's longer side last. The barrier keeps XLA from turning it back.
    """
    rows, (inputs, outputs) = jax.lax.collapse(h, 0, -1), weight.shape
    if inputs > outputs:
        product = jnp.inner(rows, jax.lax.optimization_barrier(weight.T))
    else:
        product = rows @ weight
    return product.reshape(*h.shape[:-1], outputs)


def divide(numerator: Any, denominator: Any) -> Array:
    """A quotient that is 0, with finite derivatives, where the denominator is 0."""
    defined = denominator != 0
    return jnp.where(defined, numerator / jnp.where(defined, denominator, 1), 0)


def root(square: Array) -> Array:
    """A square root with finite derivatives at 0."""
    return jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1)), 0)


def checked_key(key: Any) -> PRNGKeyArray:
    typed = isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    raw = isinstance(key, jax.Array | np.ndarray) and key.dtype == np.uint32
    if not ((typed and key.shape == ()) or (raw and key.shape == (2,))):
        raise InputError(f"key must be one JAX key, such as jax.random.key(0); got {key!r}.")
    return key  # pyright: ignore


def key_or_default(key: Any) -> PRNGKeyArray:
    return jax.random.key(0) if key is None else checked_key(key)


def stream(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """The random stream of one purpose, so that runs which differ in another stay paired."""
    return jax.random.fold_in(key, zlib.crc32(name.encode()) >> 1)


def host_generator(key: PRNGKeyArray, name: str) -> np.random.Generator:
    """`stream`, for sampling in NumPy."""
    return np.random.default_rng([*np.asarray(jax.random.key_data(key)), zlib.crc32(name.encode())])


def keep_within(t: Scalar, start: Scalar, end: Scalar, *, strictly: bool = False) -> Scalar:
    """Clip a time without changing its derivative. `strictly` stays clear of both ends."""
    margin = 2 * strictly * float(np.finfo(t.dtype).eps) * jnp.maximum(jnp.abs(start), jnp.abs(end))
    inside = jnp.clip(t, start + margin, end - margin).astype(t.dtype)
    return jax.lax.stop_gradient(inside) + (t - jax.lax.stop_gradient(t))


def check_time(name: str, t: Any, cuts: tuple[float, ...], origin: float = 0.0) -> None:
    """Refuse a known time outside a path, which would silently give its end."""
    if traced(t):
        return
    times, slack = np.atleast_1d(t), 1e-6 * max(abs(cuts[0]), abs(cuts[-1]))
    for time in times[~((times >= cuts[0] - slack) & (times <= cuts[-1] + slack))][:1]:
        counted = f", counted from the data's time {origin:.15g}" if origin else ""
        raise InputError(
            f"{name} has {time:.15g}, but the process runs from {cuts[0]:g} to {cuts[-1]:g}"
            f"{counted}."
        )
