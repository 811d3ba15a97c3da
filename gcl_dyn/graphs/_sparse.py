"""The one sparse operator.

`sum_e values[e] * <y[rows[e]], x[columns[e]]>` is linear in each of its three arguments. Leaving
out `y` gives `multiply`, and leaving out `values` gives `pair`. Each derivative of one is the
other, so two primitives cover every order of differentiation in either mode, and only their
lowering differs between devices.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCSR
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

from .._arrays import traced


class _Sorted(NamedTuple):
    """The entries of a matrix in compressed-row order."""

    order: Int[Array, " entries"]
    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    starts: Int[Array, " rows+1"]


class Pattern(eqx.Module):
    """Where a sparse matrix has entries. Values are kept apart, in the order given here."""

    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    by_row: _Sorted
    by_column: _Sorted

    @staticmethod
    def of(rows: Any, columns: Any, shape: tuple[int, int]) -> "Pattern":
        xp: Any = jnp if traced((rows, columns)) else np
        rows, columns = xp.asarray(rows, "int32"), xp.asarray(columns, "int32")

        def sort(major: Any, minor: Any, size: int) -> _Sorted:
            order = xp.argsort(major, stable=True).astype("int32")
            starts = xp.searchsorted(major[order], xp.arange(size + 1, dtype="int32"))
            return _Sorted(order, major[order], minor[order], starts.astype("int32"))

        by_row, by_column = sort(rows, columns, shape[0]), sort(columns, rows, shape[1])
        return jax.device_put(Pattern(rows, columns, by_row, by_column))

    @property
    def shape(self) -> tuple[int, int]:
        return self.by_row.starts.shape[-1] - 1, self.by_column.starts.shape[-1] - 1

    @property
    def T(self) -> "Pattern":
        return Pattern(self.columns, self.rows, self.by_column, self.by_row)


class SparseMatrix(eqx.Module):
    """A sparse matrix, or a stack of them on one pattern, that answers `@`."""

    values: Float[Array, "*stack entries"]
    pattern: Pattern

    @staticmethod
    def from_scipy(matrix: Any) -> "SparseMatrix":
        entries = matrix.tocoo()
        values = jax.device_put(entries.data.astype(jnp.result_type(float)))
        return SparseMatrix(values, Pattern.of(entries.row, entries.col, entries.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.values.shape[:-1], *self.pattern.shape

    @property
    def T(self) -> "SparseMatrix":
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
    return Pattern(leaves[0], leaves[1], _Sorted(*leaves[2:6]), _Sorted(*leaves[6:]))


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


# Lowerings

_SMALL = 2**14  # entries in a stack, below which compiling a cleverer form costs more than it saves


def _unfused(lowering: Any, first: Array, second: Array, *leaves: Array) -> Array:
    """On a CPU, XLA would fuse the neighbouring work into the gathers, and redo it for each entry.

    It ignores an optimisation barrier there, but not a branch that it cannot predict.
    """
    if len(first) * len(_pattern(leaves).rows) < _SMALL:
        return lowering(first, second, *leaves)
    result = jax.eval_shape(lowering, first, second, *leaves)
    return jax.lax.cond(
        _pattern(leaves).by_row.starts[0] == 0,
        lambda: lowering(first, second, *leaves),
        lambda: jnp.zeros(result.shape, result.dtype),
    )


def _gather(array: Array, index: Any) -> Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _multiply_by_segments(values: Array, x: Array, *leaves: Array) -> Array:
    order, rows, columns, starts = _pattern(leaves).by_row
    # The stack goes inside, where it fills the vector lanes that a narrow `x` leaves empty.
    messages = _gather(x.swapaxes(0, 1), columns) * _gather(values.T, order)[..., None]
    sums = jax.ops.segment_sum(
        messages, rows, len(starts) - 1, indices_are_sorted=True, mode="promise_in_bounds"
    )
    return sums.swapaxes(0, 1)


def _multiply_on_cpu(values: Array, x: Array, *leaves: Array) -> Array:
    stack, size, width = x.shape
    if width <= 4 or values.size == 0:
        return _unfused(_multiply_by_segments, values, x, *leaves)
    by_row = _pattern(leaves).by_row
    blocks = _sorted_blocks(_Sorted(*(jnp.tile(leaf, (stack, 1)) for leaf in by_row)), size)
    # The native kernel is four times slower unless the width is a multiple of 8.
    padded = jnp.pad(x.reshape(stack * size, width), ((0, 0), (0, -width % 8)))
    data = (_gather(values.ravel(), blocks.order), blocks.columns, blocks.starts)
    product = BCSR(data, shape=(len(blocks.starts) - 1, stack * size)) @ padded
    return product[:, :width].reshape(stack, -1, width)


def _pair_by_gathers(y: Array, x: Array, rows: Array, columns: Array, *_: Array) -> Array:
    if x.shape[-1] > 32 or len(x) * len(rows) < _SMALL:
        return (_gather(y.swapaxes(0, 1), rows) * _gather(x.swapaxes(0, 1), columns)).sum(-1).T
    # XLA fuses a written-out sum with its gathers; a reduction would store them all first.
    products = (_gather(a, rows) * _gather(b, columns) for a, b in zip(y.T, x.T, strict=True))
    return reduce(jnp.add, products).T


# Batching


def _shifted(indices: Int[Array, "blocks entries"], size: int) -> Int[Array, " all"]:
    return (indices + size * jnp.arange(len(indices), dtype=indices.dtype)[:, None]).ravel()


def _sorted_blocks(matrices: _Sorted, columns: int) -> _Sorted:
    """The block-diagonal matrix of a stack of matrices."""
    (blocks, entries), rows = matrices.order.shape, matrices.starts.shape[1] - 1
    end = jnp.full(1, blocks * entries, matrices.starts.dtype)
    return _Sorted(
        _shifted(matrices.order, entries),
        _shifted(matrices.rows, rows),
        _shifted(matrices.columns, columns),
        jnp.concatenate([_shifted(matrices.starts[:, :-1], entries), end]),
    )


def _batch(primitive: Primitive, arguments: Any, axes: Any) -> tuple[Array, int]:
    size = next(a.shape[axis] for a, axis in zip(arguments, axes, strict=True) if axis is not None)
    stacked = [
        batching.bdim_at_front(a, axis, size) for a, axis in zip(arguments, axes, strict=True)
    ]
    if any(axis is not None for axis in axes[2:]):
        many = _pattern(stacked[2:])
        rows, columns = many.shape
        pattern = Pattern(
            _shifted(many.rows, rows),
            _shifted(many.columns, columns),
            _sorted_blocks(many.by_row, columns),
            _sorted_blocks(many.by_column, rows),
        )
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


def _register(primitive: Primitive, lowering: Any, shape: Any, transpose: Any) -> None:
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
    mlir.register_lowering(primitive, mlir.lower_fun(lowering, multiple_results=False))
    ad.defjvp(
        primitive,
        lambda tangent, _, *rest: primitive.bind(tangent, *rest),
        lambda tangent, first, _, *rest: primitive.bind(first, tangent, *rest),
        *[None] * (2 + 2 * len(_Sorted._fields)),  # the pattern
    )
    ad.primitive_transposes[primitive] = transpose_rule
    batching.primitive_batchers[primitive] = partial(_batch, primitive)


_register(
    _multiply_p, _multiply_by_segments, lambda x, p: (x[0], p.shape[0], x[2]), _transpose_multiply
)
_register(_pair_p, _pair_by_gathers, lambda x, p: (x[0], p.rows.shape[0]), _transpose_pair)
for _primitive, _lowering in (
    (_multiply_p, _multiply_on_cpu),
    (_pair_p, partial(_unfused, _pair_by_gathers)),
):
    mlir.register_lowering(_primitive, mlir.lower_fun(_lowering, False), platform="cpu")
