"""The counts that describe a data set."""

from os import PathLike
from typing import Any

import jraph
import numpy as np
import pandas as pd

from .._sorting import distinct, pair_codes
from ..processes import EventStream, Snapshots
from ._read import locate, read
from ._temporal import daily_counts


def describe(path: str | PathLike[str], **options: Any) -> dict[str, Any]:
    """The `format` of what `read` finds, and its counts where they apply, ready for JSON.

    `vertices`; `edges`, the distinct undirected pairs over all time without loops; `features`, of
    vertices or else of events; `edge_features`; `classes`; `graphs`; `events`, of edges;
    `vertex_events`; `snapshots`; and the `start` and `end` of a stream.
    """
    format, file = locate(path, options.get("format"))
    if format == "snapshot-json":  # the file itself, before days are spent on lags
        counts, ends, _ = daily_counts(file)
        found = dict(vertices=counts.shape[1], edges=_pairs(*ends.T), snapshots=len(counts))
    else:
        data = read(path, **options)
        if isinstance(data, EventStream):
            found = _stream(data)
        elif isinstance(data, Snapshots):
            found = _snapshots(data)
        else:
            found = _graphs([data]) if isinstance(data, jraph.GraphsTuple) else _graphs(data)
    always = ("vertices", "edges", "start", "end")
    return {"format": format} | {name: n for name, n in found.items() if n or name in always}


def _pairs(senders: Any, receivers: Any) -> int:
    edges = (senders != receivers) & (receivers >= 0)
    return len(distinct(pair_codes(senders[edges], receivers[edges], 2**31)))


def _graphs(graphs: list[Any]) -> dict[str, Any]:
    collection = graphs[0].globals is not None
    y = np.concatenate([(graph.globals or graph.nodes)["y"] for graph in graphs])
    return dict(
        vertices=sum(int(graph.n_node[0]) for graph in graphs),
        edges=sum(_pairs(graph.senders, graph.receivers) for graph in graphs),
        features=graphs[0].nodes["x"].shape[1],
        edge_features=graphs[0].edges["edge_x"].shape[1],
        classes=y.ndim == 1 and len(np.unique(y[y >= 0])),
        graphs=collection and len(graphs),
    )


def _stream(stream: EventStream) -> dict[str, Any]:
    events, steps = int((stream.receivers >= 0).sum()), pd.unique(stream.times)
    ends = stream.times[[0, -1]].tolist()
    if stream.dated:
        ends = [pd.Timestamp(t * (stream.seconds or 1), unit="s").isoformat() for t in ends]
    stepped = stream.seconds is None and steps[0] in (0, 1) and (np.diff(steps) == 1).all()
    return dict(
        vertices=len(stream.ids),
        edges=_pairs(stream.senders, stream.receivers),
        features=(stream.edge_x if stream.features is None else stream.features.values).shape[1],
        edge_features=stream.edge_x.shape[1],
        classes=len(stream.classes or ()),
        events=events,
        vertex_events=len(stream) - events,
        snapshots=bool(stepped) and len(steps),
        start=ends[0],
        end=ends[1],
    )


def _snapshots(process: Snapshots) -> dict[str, Any]:
    arrays, topology = process.constant | process.changing, process.topology
    used = np.atleast_2d(arrays["phi"]).any(0)
    receivers, senders = (np.asarray(ends)[used] for ends in (topology.receivers, topology.senders))
    return dict(
        vertices=topology.vertices,
        edges=_pairs(senders, receivers),
        features=process.features,
        edge_features=arrays["edge_x"].shape[-1],
        classes=process.outline.classes and process.outputs,
        snapshots=process.pieces + (not process.outline.hold),
    )
