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

from ._pattern import Pattern, Sorted

Values = Float[Array, "stack entries"]
Columns = Float[Array, "stack columns width"]
Rows = Float[Array, "stack rows width"]


def _gather(array: Array, index: Any) -> Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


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
        lambda at: (_gather(y, at[0]) * _gather(x, at[1])).sum(-1),
        (pattern.rows, pattern.columns),
        batch_size=max(1, at_once // (stack * width)),
    ).T


# CPU

_SMALL = 2**14  # entries in a stack, below which compiling a cleverer form costs more than it saves
_CACHED = 2**18  # gathered numbers that stay in the cache


def multiply_on_cpu(values: Values, x: Columns, pattern: Pattern) -> Rows:
    stack, size, width = x.shape
    if width <= 4 or values.size == 0:
        return _unfused(multiply_by_scatter, values, x, pattern)
    blocks = Sorted(*(jnp.tile(leaf, (stack, 1)) for leaf in pattern.by_row)).block_diagonal(size)
    # The native kernel is four times slower unless the width is a multiple of 8.
    padded = jnp.pad(x.reshape(stack * size, width), ((0, 0), (0, -width % 8)))
    data = (_gather(values.ravel(), blocks.order), blocks.columns, blocks.starts)
    product = BCSR(data, shape=(len(blocks.starts) - 1, stack * size)) @ padded
    return product[:, :width].reshape(stack, -1, width)


def multiply_by_scatter(values: Values, x: Columns, pattern: Pattern) -> Rows:
    order, rows, columns, starts = pattern.by_row
    # The stack goes inside, where it fills the vector lanes that a narrow `x` leaves empty.
    messages = _gather(x.swapaxes(0, 1), columns) * _gather(values.T, order)[..., None]
    sums = jax.ops.segment_sum(
        messages, rows, len(starts) - 1, indices_are_sorted=True, mode="promise_in_bounds"
    )
    return sums.swapaxes(0, 1)


def pair_on_cpu(y: Rows, x: Columns, pattern: Pattern) -> Values:
    return _unfused(_pair_by_gathers, y, x, pattern)


def _pair_by_gathers(y: Rows, x: Columns, pattern: Pattern) -> Values:
    rows, columns = pattern.rows, pattern.columns
    if len(x) * len(rows) < _SMALL:
        return (_gather(y.swapaxes(0, 1), rows) * _gather(x.swapaxes(0, 1), columns)).sum(-1).T
    if x.shape[-1] > 32:
        return pair_by_chunks(y, x, pattern, _CACHED)
    # XLA fuses a written-out sum with its gathers; a reduction would store them all first.
    products = (_gather(a, rows) * _gather(b, columns) for a, b in zip(y.T, x.T, strict=True))
    return reduce(jnp.add, products).T


def _unfused(lowering: Any, first: Array, second: Array, pattern: Pattern) -> Array:
    """On a CPU, XLA would fuse the neighbouring work into the gathers, and redo it for each entry.

    It ignores an optimisation barrier there, but not a branch that it cannot predict.
    """
    if len(first) * len(pattern.rows) < _SMALL:
        return lowering(first, second, pattern)
    result = jax.eval_shape(lowering, first, second, pattern)
    return jax.lax.cond(
        pattern.by_row.starts[0] == 0,
        lambda: lowering(first, second, pattern),
        lambda: jnp.zeros(result.shape, result.dtype),
    )
