"""Users' own tables: edges, with or without times, and the features and labels of vertices."""

import re
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jraph
import numpy as np
import pandas as pd

from ..._errors import InputError, choice, flag, require_memory
from ...graphs import SPLITS
from ...processes import EventStream
from .._graph import static_graph
from .._reading import reading
from ._cells import Table, positions, warn_of_twins
from ._columns import (
    ADDING,
    EDGE_NAMES,
    REMOVING,
    VERTEX_NAMES,
    edge_columns,
    known_names,
    vertex_columns,
)
from ._layout import find_layout
from ._vertices import Vertices, vertex_values

_SAMPLE = 50_000  # rows that decide which column is which
Column = str | int | None
Source = str | PathLike[str] | pd.DataFrame


def read_table(
    edges: Source,
    vertices: Source | None = None,
    *,
    source: Column = None,
    target: Column = None,
    time: Column = None,
    weight: Column = None,
    action: Column = None,
    edge_features: Sequence[Column] | None = None,
    vertex_id: Column = None,
    vertex_time: Column = None,
    label: Column = None,
    features: Sequence[Column] | None = None,
    classes: bool | None = None,
    bipartite: bool | None = None,
    directed: bool = False,
    time_unit: str | None = None,
    time_format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8-sig",
) -> EventStream | jraph.GraphsTuple:
    """An `EventStream` from a table of edges with times, or a graph from one without.

    Tables are DataFrames or files: delimited text, which may be compressed, or Parquet. A column
    is found by a usual name, or given by its name or its position from 0; False means none.

    - `source`, `target`, `time`, `weight`, `edge_features`: columns of `edges`. `action` holds
      "add" or "remove"; a row with an action and no target concerns the source vertex.
    - `vertex_id`, `vertex_time`, `label`, `features`: columns of `vertices`. By default every other
      numeric column is a feature; one of text that is listed becomes one-hot.
    - `classes`: whether labels are classes. By default text and whole numbers are, unless the
      column is called "target".
    - `bipartite`: sources and targets have ids of their own, as columns "user" and "item" do.
    - `directed`: keep a graph's edges one way. A stream always keeps the direction.
    - `time_unit`: what numeric times count, such as "s". `time_format`: as for `strptime`.
    - `separator`, `decimal`, `header`, `encoding`: of text files. The first three are worked out.
    """

    def load(data: Source, name: str, known: set[str], roles: Callable) -> tuple[Table, Any]:
        if not isinstance(data, str | PathLike):
            table = Table.of(data, name)
        elif (path := Path(data)).suffix.lower() in (".parquet", ".pq"):
            with reading(path):
                table = Table.of(pd.read_parquet(path), str(path))
        else:
            layout = find_layout(path, known, separator, decimal, header, encoding)
            require_memory(4 * path.stat().st_size, f"Reading {path}")
            found = roles(Table.parse(path, layout, encoding, (), _SAMPLE))
            # As a number, the date 01022024 would lose its first digit.
            kept = ("source", "target", "id", *["time"] * bool(time_format))
            text = [column for role, column in found[0].items() if role in kept]
            return Table.parse(path, layout, encoding, text), found
        return table, roles(table._replace(cells=table.cells[:_SAMPLE]))

    given = dict(source=source, target=target, time=time, weight=weight, action=action)
    given |= dict(features=edge_features)
    chosen = dict(id=vertex_id, time=vertex_time, label=label, features=features)
    if decimal is not None:
        choice("decimal", decimal, (".", ","))
    known = known_names(EDGE_NAMES, given)
    table, (columns, extra) = load(edges, "edges", known, lambda t: edge_columns(t, given))

    removed = _removals(table, columns.get("action"), action is not None)
    sources = table.ids(columns["source"])
    targets = table.ids(columns["target"], optional=removed is not None)
    headless = table.names is None and isinstance(edges, str | PathLike)
    if headless and header is None and "time" not in columns:
        _refuse_header(table, sources, targets)
    if bipartite is None:
        bipartite = table.name(columns["target"]).startswith("item")
    if flag("bipartite", bipartite):
        sources, targets = users_and_items(sources, targets)
    weights = None
    if "weight" in columns:
        unweighted = pd.isna(targets) | (False if removed is None else removed)
        weights = np.nan_to_num(table.numbers(columns["weight"], optional=unweighted))
        wanted = "at least 0; for signed values pass it in edge_features, or give it another name"
        table.check(columns["weight"], weights >= 0, wanted)
    edge_x = np.stack([table.numbers(column) for column in extra], axis=1) if extra else None
    times = table.times(columns["time"], time_unit, time_format) if "time" in columns else None

    about, ids = Vertices(), [sources, targets]
    if vertices is not None:
        known = known_names(VERTEX_NAMES, chosen)
        listing, (found, used) = load(
            vertices, "vertices", known, lambda t: vertex_columns(t, chosen)
        )
        ids.append(listing.ids(found["id"]))
        index = pd.Index(np.asarray(ids[-1]))
        if "time" in found:
            when = listing.times(found["time"], time_unit, time_format)
            if times is None or when.dated != times.dated:
                listing.refuse(found["time"], 0, "a time of the same kind as the edges have")
            index = pd.MultiIndex.from_arrays([index, when.values])
        about = vertex_values(listing, found, used, classes, index, gaps=times is not None)
    elif any(value is not None for value in (*chosen.values(), classes)):
        raise InputError("Options name the columns of a table of vertices; pass it as vertices.")
    warn_of_twins(*ids)

    if times is None:
        if removed is not None and (removed.any() or pd.isna(targets).any()):
            raise InputError("The edges are added and removed, but have no times; pass time.")
        return _graph(sources, targets, about, phi=weights, edge_x=edge_x, directed=directed)
    if directed or about.split is not None:
        raise InputError("For edges with times, directed and split are arguments of Events.")
    return EventStream(
        sources,
        targets,
        times.values,
        weights=weights,
        edge_x=edge_x,
        removed=removed,
        features=about.features,
        labels=about.labels,
        time_unit=times.unit,
        dated=times.dated,
    )


def users_and_items(users: pd.Categorical, items: pd.Categorical) -> tuple[Any, Any]:
    """Ids that keep the two sides of a bipartite graph apart."""
    return users.rename_categories("user {}".format), items.rename_categories("item {}".format)


def _refuse_header(table: Table, *ends: pd.Categorical) -> None:
    """Above ids that are words, a header of unknown names passes for an edge that stands alone."""
    first: Any = [end[0] for end in ends]
    words = all(isinstance(name, str) and not re.search(r"\d", name) for name in first)
    if words and len(ends[0]) > 1 and not any(end[1:].isin(first).any() for end in ends):
        raise InputError(
            f"{table.where} {table.cells.index[0]}: {first} may be a header or an edge. Name the "
            "columns source and target, or pass header=False."
        )


def _removals(table: Table, column: int | None, chosen: bool) -> np.ndarray | None:
    if column is None:
        return None
    words = table.words(column)
    lower = np.append(words.categories.astype(str).str.lower(), "")
    removing, adding = (np.isin(lower, options)[words.codes] for options in (REMOVING, ADDING))
    chosen = chosen or table.name(column) in ("action", "op", "operation")
    if not (chosen or removing.any() or adding.any()):
        return None  # some other kind of "type" or "event"
    if not chosen and np.isin(lower[:-1], ("+", "-")).all():
        table.refuse(column, 0, "chosen as action, or ignored with action=False if it is a sign")
    table.check(column, removing | adding, "'add' or 'remove' (or pass action=False)")
    return removing


def _graph(sources: Any, targets: Any, about: Vertices, **edges: Any) -> jraph.GraphsTuple:
    """Vertices come in the order of their table, or else of their ids."""
    ids, x, y, split = about
    if ids is None:
        pair = [sources.categories, targets.categories]
        pair = pair if pair[0].dtype == pair[1].dtype else [names.astype(str) for names in pair]
        ids = pair[0].union(pair[1])
    ends = [positions(end, ids) for end in (sources, targets)]
    for end, found in zip((sources, targets), ends, strict=True):
        for name in end[found < 0][:1].tolist():
            raise InputError(f"An edge has the end {name!r}, which the table of vertices lacks.")
    x = None if x is None else x.to_numpy()
    if y is not None and y.dtype.kind == "f":
        y = y.reindex(ids).to_numpy()[:, None]
    elif y is not None:
        y = pd.Series(pd.factorize(y, sort=True)[0], y.index).reindex(ids, fill_value=-1).to_numpy()
    masks = {} if split is None else {name: split == name for name in SPLITS}
    return static_graph(len(ids), ends, x, y, **edges, **masks)
