"""The one sparse operator.

`sum_e values[e] * <y[rows[e]], x[columns[e]]>` is linear in each of its three arguments. Leaving
out `y` gives `multiply`, and leaving out `values` gives `pair`. Each derivative of one is the
other, so two primitives cover every order of differentiation in either mode, and only their
lowering differs between devices.
"""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float

from ._lowerings import multiply_by_tiles, multiply_on_cpu, pair_by_chunks, pair_on_cpu
from ._pattern import Pattern, Sorted


class SparseMatrix(eqx.Module):
    """A sparse matrix, or a stack of them on one pattern, that answers `@`."""

    values: Float[Array, "*stack entries"]
    pattern: Pattern

    @staticmethod
    def from_scipy(matrix: Any) -> SparseMatrix:
        entries = matrix.tocoo()
        values = jax.device_put(entries.data.astype(jnp.result_type(float)))
        return SparseMatrix(values, Pattern.of(entries.row, entries.col, entries.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.values.shape[:-1], *self.pattern.shape

    @property
    def T(self) -> SparseMatrix:
        return SparseMatrix(self.values, self.pattern.T)

    def __matmul__(
        self, x: Float[Array, "*stack columns width"]
    ) -> Float[Array, "*stack rows width"]:
        if x.shape[-2] != self.shape[-1]:
            raise ValueError(f"Cannot multiply shapes {self.shape} and {x.shape}.")
        dtype = jnp.result_type(self.values, x)
        values, x = self.values.astype(dtype), x.astype(dtype)
        stack = jnp.broadcast_shapes(values.shape[:-1], x.shape[:-2])
        size, shared = int(np.prod(stack)), np.prod(values.shape[:-1]) == 1
        x = jnp.broadcast_to(x, stack + x.shape[-2:]).reshape(size, *x.shape[-2:])
        if shared:
            product = _multiply_columns(values.reshape(1, -1), x[None], self.pattern)[0]
        else:
            values = jnp.broadcast_to(values, stack + values.shape[-1:])
            product = _bind(_multiply_p, values.reshape(size, -1), x, self.pattern)
        return product.reshape(stack + product.shape[1:])

    def dense(self) -> Float[Array, "*stack rows columns"]:
        zeros = jnp.zeros(self.shape, self.values.dtype)
        return zeros.at[..., self.pattern.rows, self.pattern.columns].add(self.values)


def pair(
    pattern: Pattern, y: Float[Array, "stack rows width"], x: Float[Array, "stack columns width"]
) -> Float[Array, "stack entries"]:
    """`<y[row], x[column]>` for each entry of the pattern."""
    return _bind(_pair_p, y, x, pattern)


_multiply_p, _pair_p = Primitive("gcl_multiply"), Primitive("gcl_pair")


def _bind(primitive: Primitive, first: Any, second: Any, pattern: Pattern) -> Array:
    return primitive.bind(first, second, *jax.tree.leaves(pattern))


def _pattern(leaves: Any) -> Pattern:
    return Pattern(leaves[0], leaves[1], Sorted(*leaves[2:6]), Sorted(*leaves[6:]))


def _multiply_columns(
    values: Float[Array, "stack entries"],
    x: Float[Array, "stack many columns width"],
    pattern: Pattern,
) -> Float[Array, "stack many rows width"]:
    """Many products with one matrix are one wider product."""
    stack, many, columns, width = x.shape
    wide = x.swapaxes(1, 2).reshape(stack, columns, many * width)
    product = _bind(_multiply_p, values, wide, pattern)
    return product.reshape(stack, pattern.shape[0], many, width).swapaxes(1, 2)


# Batching


def _batch(primitive: Primitive, arguments: Any, axes: Any) -> tuple[Array, int]:
    size = next(a.shape[axis] for a, axis in zip(arguments, axes, strict=True) if axis is not None)
    stacked = [
        batching.bdim_at_front(a, axis, size) for a, axis in zip(arguments, axes, strict=True)
    ]
    if any(axis is not None for axis in axes[2:]):
        pattern = _pattern(stacked[2:]).block_diagonal()
        first, second = (jax.lax.collapse(a.swapaxes(0, 1), 1, 3) for a in stacked[:2])
        out = _bind(primitive, first, second, pattern)
        return out.reshape(len(out), size, out.shape[1] // size, *out.shape[2:]), 1
    pattern = _pattern(arguments[2:])
    if primitive is _multiply_p and axes[0] is None:
        return _multiply_columns(arguments[0], stacked[1].swapaxes(0, 1), pattern), 1
    first, second = (jax.lax.collapse(a, 0, 2) for a in stacked[:2])
    out = _bind(primitive, first, second, pattern)
    return out.reshape(size, len(out) // size, *out.shape[1:]), 0


# Differentiation


def _transpose_multiply(y: Array, values: Any, x: Any, pattern: Pattern) -> tuple[Any, Any]:
    if ad.is_undefined_primal(values):
        return pair(pattern, y, x), None
    return None, _bind(_multiply_p, values, y, pattern.T)


def _transpose_pair(values: Array, y: Any, x: Any, pattern: Pattern) -> tuple[Any, Any]:
    if ad.is_undefined_primal(y):
        return _bind(_multiply_p, values, x, pattern), None
    return None, _bind(_multiply_p, values, y, pattern.T)


def _register(primitive: Primitive, shape: Any, transpose: Any) -> None:
    def abstract(first: Any, second: Any, *leaves: Any) -> Any:
        return second.update(shape=shape(second.shape, _pattern(leaves)), weak_type=False)

    def transpose_rule(cotangent: Any, first: Any, second: Any, *leaves: Any) -> list[Any]:
        both = transpose(ad.instantiate_zeros(cotangent), first, second, _pattern(leaves))
        return [*both, *[None] * len(leaves)]

    compiled = jax.jit(primitive.bind)

    def run(*arguments: Any) -> Array:
        with jax.disable_jit(False):
            return compiled(*arguments)

    primitive.def_impl(run)
    primitive.def_abstract_eval(abstract)
    ad.defjvp(
        primitive,
        lambda tangent, _, *rest: primitive.bind(tangent, *rest),
        lambda tangent, first, _, *rest: primitive.bind(first, tangent, *rest),
        *[None] * (2 + 2 * len(Sorted._fields)),  # the pattern
    )
    ad.primitive_transposes[primitive] = transpose_rule
    batching.primitive_batchers[primitive] = partial(_batch, primitive)


def _lower(primitive: Primitive, lowering: Any, platform: str | None = None) -> None:
    def flat(first: Array, second: Array, *leaves: Array) -> Array:
        return lowering(first, second, _pattern(leaves))

    mlir.register_lowering(primitive, mlir.lower_fun(flat, multiple_results=False), platform)


_register(_multiply_p, lambda x, p: (x[0], p.shape[0], x[2]), _transpose_multiply)
_register(_pair_p, lambda x, p: (x[0], p.rows.shape[0]), _transpose_pair)
_lower(_multiply_p, multiply_by_tiles)
_lower(_multiply_p, multiply_on_cpu, "cpu")
_lower(_pair_p, pair_by_chunks)
_lower(_pair_p, pair_on_cpu, "cpu")
