"""Graphs from other libraries' objects. Neither NetworkX nor PyG is imported."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import jraph
import numpy as np
import pandas as pd
import scipy.sparse

from .._errors import InputError
from ..processes import EventStream
from ._graph import static_graph


def from_scipy(
    adjacency: Any, x: Any = None, y: Any = None, *, directed: bool = False, **masks: Any
) -> jraph.GraphsTuple:
    """A graph in which `adjacency[s, r]` weighs the edge from s to r. The rest is as in `graph`."""
    shape = np.shape(adjacency)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"adjacency must be a square matrix; got the shape {shape}.")
    entries = scipy.sparse.coo_array(adjacency, copy=True)
    entries.eliminate_zeros()
    ends = entries.row, entries.col
    return static_graph(shape[0], ends, x, y, phi=entries.data, directed=directed, **masks)


def from_networkx(
    network: Any,
    *,
    features: str | Sequence[str] = (),
    label: str | None = None,
    weight: str = "weight",
    time: str | None = None,
) -> EventStream | jraph.GraphsTuple:
    """A graph in the order of `network.nodes`, or an `EventStream` if edges have a `time`.

    The arguments name attributes. A feature is a number or a vector; float labels are real targets.
    """
    ids, place = pd.Index(list(network), tupleize_cols=False), dict(zip(network, count()))
    edges = iter(network.edges(data=True))  # unpacking the view would first walk it for its length
    *named, attributes = [*zip(*edges, strict=True)] or [(), (), ()]
    names = [features] if isinstance(features, str) else list(features)
    try:
        rows = [[network.nodes[vertex][name] for name in names] for vertex in network]
        x = np.array([np.hstack(row) for row in rows], float) if names else None
        times = None if time is None else [about[time] for about in attributes]
    except (KeyError, ValueError) as error:
        raise InputError(f"An attribute is missing, ragged or not numeric: {error}.") from None
    labels = None
    if label is not None:
        found = {i: a[label] for i, a in enumerate(network.nodes.values()) if label in a}
        if not found:
            raise InputError(f"label is {label!r}, but no vertex has that attribute.")
        labels = pd.Series(found)
    weights = np.array([about.get(weight, 1) for about in attributes])
    ends = [np.fromiter(map(place.get, end), int, len(end)) for end in named]
    if times is not None:
        table = None if x is None else pd.DataFrame(x, ids)
        labels = None if labels is None else labels.set_axis(ids.take(labels.index.to_numpy()))
        return EventStream(
            ids[ends[0]], ids[ends[1]], times, weights=weights, features=table, labels=labels
        )
    y = None
    if labels is not None:
        labels = labels if labels.dtype.kind == "f" else labels.astype("category")
        labels = labels.reindex(range(len(ids)))
        y = labels.to_numpy()[:, None] if labels.dtype.kind == "f" else labels.cat.codes.to_numpy()
    return static_graph(len(ids), ends, x, y, phi=weights, directed=network.is_directed())


def from_pyg(data: Any) -> EventStream | jraph.GraphsTuple | list[jraph.GraphsTuple]:
    """A `Data` as a graph, a `TemporalData` as an `EventStream`, and a data set as a list.

    Edges keep their direction. A `y` with one row belongs to the whole graph, in its `globals`.
    """
    if hasattr(data, "edge_types"):
        raise InputError("Heterogeneous graphs are not supported; call to_homogeneous() first.")
    if not hasattr(data, "to_dict") or hasattr(data, "to_data_list"):
        members = data.to_data_list() if hasattr(data, "to_data_list") else data
        return [from_pyg(member) for member in members]  # pyright: ignore
    arrays = {
        name: value.detach().cpu().to_dense().numpy()
        for name, value in data.to_dict().items()
        if hasattr(value, "detach")
    }
    if "src" in arrays:
        return EventStream(arrays["src"], arrays["dst"], arrays["t"], edge_x=arrays.get("msg"))
    if "edge_index" not in arrays:
        raise InputError(f"The data have no edge_index, only {sorted(arrays)}.")
    x, y, edge_x = (arrays.get(name) for name in ("x", "y", "edge_attr"))
    x, edge_x = (a[:, None] if a is not None and a.ndim == 1 else a for a in (x, edge_x))
    if y is not None:
        y = np.atleast_1d(y).reshape(len(np.atleast_1d(y)), -1)
        y = y[:, 0] if y.dtype.kind != "f" and y.shape[1] == 1 else y.astype(float)
    whole = y is not None and len(y) == 1
    names = dict(phi="edge_weight", train="train_mask", validation="val_mask", test="test_mask")
    rest: dict[str, Any] = {name: arrays.get(theirs) for name, theirs in names.items()}
    ends, labels = arrays["edge_index"], None if whole else y
    built = static_graph(data.num_nodes, ends, x, labels, edge_x=edge_x, directed=True, **rest)
    return built._replace(globals=dict(y=y)) if whole else built
