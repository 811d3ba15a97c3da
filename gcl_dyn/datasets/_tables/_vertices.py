"""The features, labels and split in a table of vertices."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._errors import flag, require_memory
from ...graphs import SPLITS
from ._cells import MISSING, Table, warn_of_twins


class Vertices(NamedTuple):
    """Pandas objects indexed by `ids`, which have times too if the values change."""

    ids: Any = None
    features: Any = None
    labels: Any = None
    split: Any = None


def vertex_values(
    table: Table,
    columns: dict[str, int],
    used: list[int],
    classes: bool | None,
    ids: pd.Index,
    gaps: bool,
) -> Vertices:
    """`gaps` allows a feature to be missing, as it may be in a stream."""
    table.check(columns["id"], ~ids.duplicated(), "listed once" + " a time" * ("time" in columns))
    blocks = [_feature(table, column, gaps) for column in used]
    return Vertices(
        ids,
        pd.DataFrame(np.column_stack(blocks), ids) if blocks else None,
        _labels(table, columns["label"], classes, ids) if "label" in columns else None,
        _split(table, columns["split"]) if "split" in columns else None,
    )


def _feature(table: Table, column: int, gaps: bool) -> np.ndarray:
    if table.is_numeric(column):
        return table.numbers(column, optional=gaps)
    words = table.words(column)
    table.check(column, words.notna() | gaps, "filled in")
    require_memory(8 * len(words) * len(words.categories), "One-hot features")
    return np.where(words.isna()[:, None], np.nan, pd.get_dummies(words))


def _labels(table: Table, column: int, classes: bool | None, ids: pd.Index) -> Any:
    text = table.cells[column].dtype.kind not in "iufb"
    if classes is False or (table.is_numeric(column) and not (classes and text)):
        labels = pd.Series(table.numbers(column, optional=True), ids).dropna()
        whole = labels % 1 == 0
        if classes is None:
            classes = whole.all() and table.name(column) != "target"
        if flag("classes", classes):
            labels = labels.astype("int64" if whole.all() else str)
            # -1 marks a missing label, except as one of the two classes -1 and 1.
            labels = labels if set(labels) == {-1, 1} else labels[labels != -1]
    else:
        warn_of_twins(names := table.ids(column, optional=True))
        labels = pd.Series(np.asarray(names, object), ids).dropna()
        labels = labels[~labels.astype(str).str.lower().isin(MISSING)]
    if len(labels) == 0:
        table.refuse(column, 0, "a label in some row")
    return labels


def _split(table: Table, column: int) -> np.ndarray:
    parts = table.text(column).replace({"val": "validation", "valid": "validation"}).to_numpy()
    table.check(column, np.isin(parts, (*SPLITS, "")), "train, validation, test or empty")
    return parts
