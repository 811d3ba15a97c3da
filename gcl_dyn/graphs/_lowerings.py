"""How each kind of device computes the sparse operator. Nothing here is differentiated.

A batch of matrices arrives as one block-diagonal matrix, so a row may not touch another's
numbers, even to multiply them by zero: one member's NaN would spoil the rest. That rules out a
dense product, and differences of a cumulative sum.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int

from .._arrays import row_sums
from ._pattern import Pattern, Sorted

Values = Float[Array, "stack entries"]
Columns = Float[Array, "stack columns width"]
Rows = Float[Array, "stack rows width"]
_IN_BOUNDS: dict[str, Any] = dict(mode="promise_in_bounds", wrap_negative_indices=False)


def _gather(array: Array, index: Any) -> Array:
    return array.at[index].get(**_IN_BOUNDS)


# GPU and TPU

TILE = 16  # entries summed at once: more wastes work on short rows, and fewer takes more kernels
_AT_ONCE = 2**26  # numbers gathered at a time, which bounds memory where XLA stores them


def multiply_by_tiles(
    values: Values, x: Columns, pattern: Pattern, tile: int = TILE, at_once: int = _AT_ONCE
) -> Rows:
    """Only gathers and short sums, so the order of additions is fixed and a hub costs no extra."""
    order, rows, columns, starts = pattern.by_row
    stack, _, width = x.shape
    if values.size == 0 or width == 0:
        return jnp.zeros((stack, pattern.shape[0], width), x.dtype)
    values, x = _gather(values.T, order), x.swapaxes(0, 1)

    def messages(index: Array) -> Array:
        return _gather(x, _gather(columns, index)) * _gather(values, index)[..., None]

    chunk = max(1, at_once // (tile * stack * width))
    sums = _run_sums(messages, _gather(starts, rows), starts[:-1], starts[1:], tile, chunk)
    return sums.swapaxes(0, 1)


def _run_sums(
    items: Callable[[Array], Array],
    opening: Int[Array, " items"],
    lower: Int[Array, " sums"],
    upper: Int[Array, " sums"],
    tile: int,
    chunk: int,
) -> Float[Array, "sums stack width"]:
    """Sum the items from each `lower`, the start of a run, up to `upper`, within that run.

    `opening` has the start of each item's run. A sum adds the items since the last boundary between
    tiles to the total that its run has at that boundary. Those totals are the same problem again,
    with one item for each tile.
    """

    def short_sum(ends: tuple[Array, Array]) -> Array:
        index = ends[0] + jnp.arange(tile, dtype=lower.dtype)
        inside = index < ends[1]
        return jnp.where(inside[:, None, None], items(jnp.where(inside, index, 0)), 0).sum(0)

    opening = opening[tile - 1 :: tile]  # of the run that reaches each boundary
    tiles, whole = jnp.arange(len(opening), dtype=lower.dtype), upper // tile
    since = jnp.maximum(jnp.append(lower, opening), tile * jnp.append(whole, tiles))
    until = jnp.append(upper, tile * (tiles + 1))
    own, tails = jnp.split(jax.lax.map(short_sum, (since, until), batch_size=chunk), [len(lower)])
    if len(tails) == 0:
        return own
    opening = opening // tile
    totals = _run_sums(partial(_gather, tails), opening, opening, tiles + 1, tile, chunk)
    earlier = _gather(totals, jnp.maximum(whole - 1, 0))
    return own + jnp.where((lower < tile * whole)[:, None, None], earlier, 0)


def pair_by_chunks(y: Rows, x: Columns, pattern: Pattern, at_once: int = _AT_ONCE) -> Values:
    (stack, _, width), entries = x.shape, len(pattern.rows)
    if stack * entries * width == 0:
        return jnp.zeros((stack, entries), x.dtype)
    y, x = y.swapaxes(0, 1), x.swapaxes(0, 1)
    return jax.lax.map(
        lambda at: row_sums(_gather(y, at[0]) * _gather(x, at[1])),
        (pattern.rows, pattern.columns),
        batch_size=max(1, at_once // (stack * width)),
    ).T


# CPU

_SMALL = 2**14  # entries in a stack, below which compiling a cleverer form costs more than it saves
_CACHED = 2**18  # gathered numbers that stay in the cache
_LANES = 8  # numbers in a vector register
_UNROLLED = 8  # entries that one kernel sums; a power of 2
_AT_MOST = 2**22  # products; beyond it the native kernel wins, since it stores no partial sums


def multiply_on_cpu(values: Values, x: Columns, pattern: Pattern) -> Rows:
    width, large = x.shape[-1], values.size >= _SMALL
    values, products = _stored(values, pattern, len(x)), values.size * width
    if width <= _LANES // 2 or (width <= _LANES and products <= _AT_MOST) or products == 0:
        return multiply_by_scatter(values, x, pattern)
    long_rows = values.shape[1] >= 2 * _UNROLLED * pattern.shape[0]
    if large and long_rows and products <= _AT_MOST:
        return multiply_unrolled(values, x, pattern)
    return multiply_natively(values, x, pattern)


def multiply_natively(values: Values, x: Columns, pattern: Pattern) -> Rows:
    stack, size, width = x.shape
    blocks = Sorted(*(jnp.tile(leaf, (stack, 1)) for leaf in pattern.by_row)).block_diagonal(size)
    # The kernel is four times slower unless the width fills whole vectors.
    padded = jnp.pad(x.reshape(stack * size, width), ((0, 0), (0, -width % _LANES)))
    data = (_gather(values.ravel(), blocks.order), blocks.columns, blocks.starts)
    product = BCSR(data, shape=(len(blocks.starts) - 1, stack * size)) @ padded
    return product[:, :width].reshape(stack, -1, width)


def multiply_by_scatter(values: Values, x: Columns, pattern: Pattern) -> Rows:
    x = _stack_inside(x, pattern)
    sums = jnp.zeros((pattern.shape[0], *x.shape[1:]), x.dtype)
    return _added(sums, pattern.rows, _gather(x, pattern.columns) * values.T[..., None])


def multiply_unrolled(values: Values, x: Columns, pattern: Pattern) -> Rows:
    """Cut the sorted entries at each row and each multiple of `_UNROLLED`, and sum each part in
    registers. While the values stay the same, XLA lifts their arranging out of any loop.
    """
    order, rows, columns, starts = pattern.by_row
    x = _stack_inside(x, pattern)

    def sums(lower: Array, upper: Array) -> Array:
        # A spare slot repeats the part's last entry, with a factor of 0.
        slots = lower[None] + jnp.arange(_UNROLLED, dtype=lower.dtype)[:, None]
        at, inside = jnp.minimum(slots, jnp.maximum(upper[None] - 1, 0)), slots < upper[None]
        factors = jnp.where(inside[..., None], _gather(values.T, _gather(order, at)), 0)
        terms = zip(_gather(columns, at), factors[..., None], strict=True)
        return reduce(jnp.add, (_gather(x, source) * factor for source, factor in terms))

    owners, cuts = rows[::_UNROLLED], jnp.arange(0, len(rows), _UNROLLED, dtype=starts.dtype)
    first_cuts = jnp.minimum(starts[1:], (starts[:-1] + _UNROLLED - 1) & -_UNROLLED)
    # An empty part would repeat another row's entry.
    heads = jnp.where((starts[:-1] < first_cuts)[:, None, None], sums(starts[:-1], first_cuts), 0)
    return _added(heads, owners, sums(cuts, _gather(starts, owners + 1)))


def pair_on_cpu(y: Rows, x: Columns, pattern: Pattern) -> Values:
    (stack, _, width), rows, columns = x.shape, pattern.rows, pattern.columns
    y, x = (_stack_inside(a, pattern) for a in (y, x))
    if stack * len(rows) < _SMALL or not 0 < width <= min(stack, _LANES):
        paired = pair_by_chunks(y.swapaxes(0, 1), x.swapaxes(0, 1), pattern, _CACHED)
    else:  # XLA fuses a written-out sum with its gathers; a reduction would store them all first
        parts = (_gather(y[..., k], rows) * _gather(x[..., k], columns) for k in range(width))
        paired = reduce(jnp.add, parts).T
    return _stored(paired, pattern, stack)


def _added(sums: Array, rows: Array, terms: Array) -> Rows:
    return sums.at[rows].add(terms, **_IN_BOUNDS).swapaxes(0, 1)


def _stack_inside(array: Array, pattern: Pattern) -> Array:
    """There the stack fills the vector lanes that narrow rows leave empty."""
    return _stored(array.swapaxes(0, 1), pattern, len(array))


def _stored(array: Array, pattern: Pattern, stack: int) -> Array:
    """On a CPU, XLA would fuse the neighbouring work into the gathers, and redo it for each entry.

    It ignores an optimisation barrier there, but not a scatter of zeros.
    """
    if stack * len(pattern.rows) < _SMALL or array.size == 0:
        return array
    corner = pattern.by_row.starts[jnp.zeros(2, "int32")], *(0,) * (array.ndim - 1)
    return array.at[corner].add(0, **_IN_BOUNDS)
