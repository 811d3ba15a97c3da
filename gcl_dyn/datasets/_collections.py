"""Collections of small graphs with one label each: the TU and OGB formats."""

from pathlib import Path
from typing import Any

import jraph
import numpy as np

from .._errors import InputError
from ..graphs import SPLITS
from ._graph import static_graph
from ._tables._fixed import fixed_table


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
    if ends.shape[1] != 2 or not ((ends >= 0) & (ends < len(owner)) & (ends % 1 == 0)).all():
        raise InputError(f"{edges} must hold pairs of vertices from 1 to {len(owner)}.")
    owner, ends = owner.astype(int), ends.astype(int)
    for line in np.flatnonzero(owner[ends[:, 0]] != owner[ends[:, 1]])[:1]:
        raise InputError(f"{edges}, line {line + 1}: the edge joins two graphs.")
    sizes = np.bincount(owner)
    if path("graph_labels").exists() or not path("graph_attributes").exists():
        y = np.unique(_numbers(path("graph_labels"), len(sizes))[:, 0], return_inverse=True)[1]
    else:
        y = _numbers(path("graph_attributes"), len(sizes)).astype(float)
    return _cut(sizes, ends, features("node", len(owner)), features("edge", len(ends)), dict(y=y))


def read_ogb(counts: Path) -> list[jraph.GraphsTuple]:
    """`raw/num-node-list.csv.gz` and the files around it. Features stay integer codes."""

    def optional(name: str, rows: int) -> np.ndarray | None:
        path = counts.with_name(f"{name}.csv.gz")
        return _numbers(path, rows).astype(float) if path.exists() else None

    sizes = _counts(counts)
    bonds = _counts(counts.with_name("num-edge-list.csv.gz"), len(sizes))
    ends = _numbers(edges := counts.with_name("edge.csv.gz"), bonds.sum())
    for line in np.flatnonzero(((ends < 0) | (ends >= sizes.repeat(bonds)[:, None])).any(1))[:1]:
        raise InputError(f"{edges}, line {line + 1}: an end is not among its graph's vertices.")
    ends = ends + (sizes.cumsum() - sizes).repeat(bonds)[:, None]
    y = _numbers(counts.with_name("graph-label.csv.gz"), len(sizes), gaps=True)
    about = dict(y=y[:, 0] if y.dtype.kind == "i" and y.shape[1] == 1 else y.astype(float))
    for split in sorted(counts.parent.parent.glob("split/*/"))[:1]:
        for name, file in zip(SPLITS, ("train", "valid", "test"), strict=True):
            about[name] = np.isin(np.arange(len(sizes)), _numbers(split / f"{file}.csv.gz"))
    x, edge_x = optional("node-feat", sizes.sum()), optional("edge-feat", len(ends))
    return _cut(sizes, ends, x, edge_x, about)


def _numbers(path: Path, rows: int | None = None, gaps: bool = False) -> np.ndarray:
    return fixed_table(path, rows=rows).matrix(optional=gaps)


def _counts(path: Path, rows: int | None = None) -> np.ndarray:
    table = fixed_table(path, rows=rows)
    values = table.numbers(0)
    table.check(0, (values >= 0) & (values % 1 == 0), "a whole number, at least 0")
    return values.astype(int)


def _cut(
    sizes: np.ndarray, ends: np.ndarray, x: Any, edge_x: Any, about: dict[str, np.ndarray]
) -> list[jraph.GraphsTuple]:
    """One graph for each run of vertices. What is `about` a whole graph goes in its `globals`."""
    whole: Any = static_graph(sizes.sum(), ends.T, x, edge_x=edge_x)
    starts = np.append(0, sizes.cumsum())
    cuts = np.searchsorted(whole.senders, starts)
    counts = np.diff([starts, cuts]).astype(np.int32)
    offsets = starts[:-1].astype(np.int32).repeat(counts[1])
    senders, receivers = whole.senders - offsets, whole.receivers - offsets

    def member(i: int) -> jraph.GraphsTuple:
        own, vertices, edges = slice(i, i + 1), slice(*starts[i : i + 2]), slice(*cuts[i : i + 2])
        nodes, links, known = (
            {name: array[rows] for name, array in fields.items()}
            for fields, rows in ((whole.nodes, vertices), (whole.edges, edges), (about, own))
        )
        sizes: Any = counts[:, own]
        return jraph.GraphsTuple(nodes, links, receivers[edges], senders[edges], known, *sizes)

    return [member(i) for i in range(len(sizes))]
