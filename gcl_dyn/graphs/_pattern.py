"""Where a sparse matrix has entries, sorted both ways."""

from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from .._arrays import namespace
from .._sorting import sort_order


class Sorted(NamedTuple):
    """The entries of a matrix in compressed-row order."""

    order: Int[Array, " entries"]
    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    starts: Int[Array, " rows+1"]

    def block_diagonal(self, columns: int) -> Sorted:
        """One matrix from a stack of matrices."""
        (blocks, entries), rows = self.order.shape, self.starts.shape[1] - 1
        end = jnp.full(1, blocks * entries, self.starts.dtype)
        return Sorted(
            _shifted(self.order, entries),
            _shifted(self.rows, rows),
            _shifted(self.columns, columns),
            jnp.concatenate([_shifted(self.starts[:, :-1], entries), end]),
        )


class Pattern(eqx.Module):
    """Where a sparse matrix has entries. Values are kept apart, in the order given here."""

    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    by_row: Sorted
    by_column: Sorted

    @staticmethod
    def of(rows: Any, columns: Any, shape: tuple[int, int], orders: Any = (None, None)) -> Pattern:
        """`orders` sort the entries by row and by column. XLA sorts slowly, so give any known."""
        xp = namespace(rows, columns)
        rows, columns = xp.asarray(rows, "int32"), xp.asarray(columns, "int32")

        def sort(major: Any, minor: Any, size: int, order: Any) -> Sorted:
            if order is None:
                order = jnp.argsort(major, stable=True) if xp is jnp else sort_order(major)
            order = order.astype("int32")
            # Unrolled, since a loop or a scatter would cost more in each minibatch.
            search: Any = (
                partial(jnp.searchsorted, method="scan_unrolled") if xp is jnp else np.searchsorted
            )
            starts = search(major[order], xp.arange(size + 1, dtype="int32")).astype("int32")
            return Sorted(order, major[order], minor[order], starts)

        by_row = sort(rows, columns, shape[0], orders[0])
        by_column = sort(columns, rows, shape[1], orders[1])
        return jax.device_put(Pattern(rows, columns, by_row, by_column))

    @property
    def shape(self) -> tuple[int, int]:
        return self.by_row.starts.shape[-1] - 1, self.by_column.starts.shape[-1] - 1

    @property
    def T(self) -> Pattern:
        return Pattern(self.columns, self.rows, self.by_column, self.by_row)

    def part(
        self, rows: Bool[np.ndarray, " rows"], columns: Bool[np.ndarray, " columns"]
    ) -> tuple[Int[np.ndarray, " kept"], Pattern]:
        """The entries of some rows, which must lie in these columns, and their own pattern."""
        whole = jax.device_get(self)
        kept = rows[whole.rows]
        row, column, entry = (np.cumsum(mask, dtype="int32") - 1 for mask in (rows, columns, kept))
        orders = [entry[by.order[kept[by.order]]] for by in (whole.by_row, whole.by_column)]
        ends, shape = (
            (row[whole.rows[kept]], column[whole.columns[kept]]),
            (rows.sum(), columns.sum()),
        )
        return np.flatnonzero(kept).astype("int32"), Pattern.of(*ends, shape, orders)

    def block_diagonal(self) -> Pattern:
        """One pattern from a stack of patterns."""
        rows, columns = self.shape
        return Pattern(
            _shifted(self.rows, rows),
            _shifted(self.columns, columns),
            self.by_row.block_diagonal(columns),
            self.by_column.block_diagonal(rows),
        )


def _shifted(indices: Int[Array, "blocks entries"], size: int) -> Int[Array, " all"]:
    return (indices + size * jnp.arange(len(indices), dtype=indices.dtype)[:, None]).ravel()
