"""Collections of small graphs with one label each: the TU and OGB formats."""

from pathlib import Path
from typing import Any

import jraph
import numpy as np
import pandas as pd

from .._errors import InputError
from ..graphs import SPLITS, graph
from ._layout import reading
from ._static import static_graph


def labelled_graph(
    x: Any,
    senders: Any,
    receivers: Any,
    y: Any,
    *,
    phi: Any = None,
    edge_x: Any = None,
    **about: Any,
) -> jraph.GraphsTuple:
    """One of a list of graphs. Its label `y` is an integer class, or one or more floats.

    What else is known `about` it joins `y` in its `globals`: `train`, `validation` and `test`, or a
    time or a domain under any name. The rest is as in `gcl_dyn.graph`.
    """
    label = np.asarray(y)
    if label.dtype.kind not in "iubf" or label.ndim > (label.dtype.kind == "f"):
        raise InputError(f"y must be one integer class, or one or more floats; got {y!r}.")
    about["y"] = label.ravel() if label.dtype.kind == "f" else label
    built = graph(x, senders, receivers, np.full(np.shape(x)[:1], -1), phi=phi, edge_x=edge_x)
    return built._replace(globals={name: np.asarray(value)[None] for name, value in about.items()})


def read_tu(edges: Path) -> list[jraph.GraphsTuple]:
    """`NAME_A.txt` and the files beside it. Features are attributes, then one-hot labels."""

    def path(part: str) -> Path:
        return edges.with_name(edges.name.removesuffix("A.txt") + f"{part}.txt")

    def features(kind: str, rows: int) -> np.ndarray | None:
        blocks = [_numbers(p, rows) for p in [path(f"{kind}_attributes")] if p.exists()]
        if (labels := path(f"{kind}_labels")).exists():
            blocks += [column[:, None] == np.unique(column) for column in _numbers(labels, rows).T]
        return np.hstack(blocks).astype(float) if blocks else None

    ends, owner = _numbers(edges) - 1, _numbers(path("graph_indicator"))[:, 0] - 1
    if owner[0] != 0 or not np.isin(np.diff(owner), (0, 1)).all():
        raise InputError(f"{path('graph_indicator')} must count up from 1, graph by graph.")
    if ends.shape[1] != 2 or not np.isin(ends, np.arange(len(owner))).all():
        raise InputError(f"{edges} must hold pairs of vertices from 1 to {len(owner)}.")
    owner, ends = owner.astype(int), ends.astype(int)
    for line in np.flatnonzero(owner[ends[:, 0]] != owner[ends[:, 1]])[:1]:
        raise InputError(f"{edges}, line {line + 1}: the edge joins two graphs.")
    sizes, home = np.bincount(owner), owner[ends[:, 0]]
    if path("graph_labels").exists() or not path("graph_attributes").exists():
        y = np.unique(_numbers(path("graph_labels"), len(sizes))[:, 0], return_inverse=True)[1]
    else:
        y = _numbers(path("graph_attributes"), len(sizes)).astype(float)
    order, edge_x = np.argsort(home, kind="stable"), features("edge", len(ends))
    return _cut(
        sizes,
        np.bincount(home, None, len(sizes)),
        (ends - (sizes.cumsum() - sizes)[home, None])[order],
        features("node", len(owner)),
        None if edge_x is None else edge_x[order],
        dict(y=y),
    )


def read_ogb(counts: Path) -> list[jraph.GraphsTuple]:
    """`raw/num-node-list.csv.gz` and the files around it. Features stay integer codes."""

    def optional(name: str, rows: int) -> np.ndarray | None:
        path = counts.with_name(f"{name}.csv.gz")
        return _numbers(path, rows).astype(float) if path.exists() else None

    sizes = _numbers(counts)[:, 0]
    bonds = _numbers(counts.with_name("num-edge-list.csv.gz"), len(sizes))[:, 0]
    ends = _numbers(counts.with_name("edge.csv.gz"), bonds.sum())
    y = _numbers(counts.with_name("graph-label.csv.gz"), len(sizes), gaps=True)
    about = dict(y=y[:, 0] if y.dtype.kind == "i" and y.shape[1] == 1 else y.astype(float))
    for split in sorted(counts.parent.parent.glob("split/*/"))[:1]:
        for name, file in zip(SPLITS, ("train", "valid", "test"), strict=True):
            about[name] = np.isin(np.arange(len(sizes)), _numbers(split / f"{file}.csv.gz"))
    x, edge_x = optional("node-feat", sizes.sum()), optional("edge-feat", len(ends))
    return _cut(sizes, bonds, ends, x, edge_x, about)


def _numbers(path: Path, rows: int | None = None, gaps: bool = False) -> np.ndarray:
    with reading(path):
        # Where rows are counted a blank line is a gap, and must not shift the rest.
        table = pd.read_csv(path, header=None, skipinitialspace=True, skip_blank_lines=rows is None)
        array = table.apply(pd.to_numeric).to_numpy()
    if rows is not None and (len(array) < rows or not np.isnan(array[rows:]).all()):
        raise InputError(
            f"{path} must have {rows:,} rows to match the rest; it has {len(array):,}."
        )
    for line in np.flatnonzero(np.isnan(array[:rows]).any(1) & (not gaps))[:1]:
        raise InputError(f"{path}, line {line + 1}: a number is missing.")
    return array[:rows]


def _cut(
    sizes: np.ndarray, edges: np.ndarray, ends: np.ndarray, x: Any, edge_x: Any, about: dict
) -> list[jraph.GraphsTuple]:
    """One graph for each run of rows. What is `about` a whole graph goes in its `globals`."""

    def runs(array: Any, lengths: np.ndarray) -> list[Any]:
        return [None] * len(lengths) if array is None else np.split(array, lengths.cumsum()[:-1])

    parts = zip(sizes, runs(ends, edges), runs(x, sizes), runs(edge_x, edges), strict=True)
    return [
        static_graph(size, pairs.T, rows, edge_x=bonds)._replace(
            globals={name: array[i : i + 1] for name, array in about.items()}
        )
        for i, (size, pairs, rows, bonds) in enumerate(parts)
    ]
