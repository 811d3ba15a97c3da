"""`read` on a file, and `inspect` on the same."""

import json

import jax
import jraph
import numpy as np
import pandas as pd

from gcl_dyn import datasets
from gcl_dyn.processes import Events, EventStream, Snapshots

from ..harness import Work
from ..peers import summary

SHOWN = 7  # the window whose edge weights are compared


def _counts(output):
    return {name: json.loads(output)[name] for name in ("vertices", "edges")}


def _work(path, run, answer):
    command = ["inspect", path, "--json"]
    return Work(run, answer, given=lambda: dict(path=path), command=command, written=_counts)


def _summary(data):
    if isinstance(data, EventStream):
        return summary.of_stream(data.senders, data.receivers, data.times, len(data.ids))
    if isinstance(data, Snapshots):
        return _of_process(data, 0)
    return summary.of_graphs(
        (g.senders, g.receivers, int(g.n_node[0]), g.nodes["x"], (g.globals or g.nodes)["y"])
        for g in ([data] if isinstance(data, jraph.GraphsTuple) else data)
    )


def _of_process(process, piece):
    graph = jax.jit(lambda process: process.graph(process.t0 + piece))(process)
    found = summary.of_edges(graph.senders, graph.receivers, process.topology.vertices)
    weights = process.topology.weights(graph.edges["phi"], graph.nodes["present"])
    return found | dict(weights=np.sort(weights))


def read(path, **_):
    def run():
        data = datasets.read(path)
        return jax.block_until_ready(data) if isinstance(data, Snapshots) else data

    return _work(path, run, _summary)


def daily(path, text=False, **_):
    """From the file to a process of daily snapshots, on the device. `inspect` only reads."""

    def run():
        stream = datasets.read(path, time_unit=None if text else "s")
        return jax.block_until_ready(Events(stream, "1d", key=jax.random.key(0)))

    return _work(path, run, lambda process: _of_process(process, SHOWN))._replace(
        given=lambda: dict(path=path, shown=SHOWN)
    )


def from_networkx(path, **_):
    import networkx

    given = networkx.from_pandas_edgelist(pd.read_csv(path))
    return Work(lambda: datasets.from_networkx(given), _summary, given=lambda: dict(network=given))
