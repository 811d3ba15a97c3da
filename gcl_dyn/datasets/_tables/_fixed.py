"""Tables whose layout a public format fixes, so that nothing is guessed."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from ..._errors import InputError
from ._cells import Table
from ._layout import ENCODING, Layout, first_lines


def fixed_table(
    path: Path,
    columns: int = 1,
    *,
    separator: str = ",",
    skipped: int = 0,
    text: Collection[int] = (),
    rows: int | None = None,
) -> Table:
    """At least `columns` columns, below `skipped` lines. The `text` ones are kept as written.

    Blank lines are dropped, unless the number of `rows` is known: then each is a gap, since a row
    belongs with those on the same line of other files.
    """
    lines = enumerate(first_lines(path, count=skipped + 100)[skipped:], skipped + 1)
    number, line = next(((i, line) for i, line in lines if line.strip()), (0, ""))
    if not line and rows is None:
        raise InputError(f"{path} has no rows.")
    if (width := line.count(separator) + 1) < columns:
        raise InputError(
            f"{path}, line {number}: the format has {columns} or more columns, separated by "
            f"{separator!r}; got {line[:60]!r}."
        )
    layout = Layout(separator, ".", skipped, width, None)
    table = Table.as_written(path, layout, ENCODING, text)
    filled = np.asarray(table.cells.notna().any(axis=1))
    if rows is None:
        return table._replace(cells=table.cells[filled])
    if len(filled) < rows or filled[rows:].any():
        raise InputError(
            f"{path} must have {rows:,} rows to match the rest; it has {len(filled):,}."
        )
    # Blank lines at the end would turn whole numbers into floats.
    return table if len(filled) == rows else Table.as_written(path, layout, ENCODING, text, rows)
