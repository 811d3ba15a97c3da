"""Data with labels at each level, and what a task shows of them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gcl_dyn.datasets import labelled_graph
from gcl_dyn.graphs import SPLITS
from tests.processes.helpers import random_graph

LEVELS = ("vertex", "edge", "graph")
TASK = np.arange(24) % 4 // 2


def molecules(y=None, graphs=24, **about):
    """Paths of 2 to 4 vertices. Graph i is in class i % 4, which its features give away."""
    rng = np.random.default_rng(0)
    y = np.arange(graphs) % 4 if y is None else y

    def one(i, size):
        x, left = np.eye(4)[i % 4] + rng.normal(0, 0.1, (size, 4)), np.arange(size - 1)
        known = {name: values[i] for name, values in about.items()}
        return labelled_graph(x, [*left, *left + 1], [*left + 1, *left], y[i], **known)

    return [one(i, 2 + i % 3) for i in range(graphs)]


def rated(**fields):
    """The first column of `edge_x` is a rating, -3, -1, 1 or 3, and the second a time."""
    rating = np.tile(np.arange(60) % 4, 2)
    edge_x = np.column_stack([2 * rating - 3, np.tile(np.arange(60), 2), np.eye(4)[rating]])
    return random_graph(24, 60, **dict(edge_x=edge_x.astype(float)) | fields)


def at_level(level, y=None):
    """Data with four classes, or the labels `y`, as a scenario's arguments."""
    if level == "edge":
        return dict(data=rated(), edge_y=np.tile(np.arange(60) % 4, 2) if y is None else y)
    y = np.arange(24) % 4 if y is None else y
    return dict(data=random_graph(24, 60, y=y) if level == "vertex" else molecules(y))


DATA = {level: at_level(level) for level in LEVELS}


@eqx.filter_jit
def scored(process, task, after):
    frame = process.test_frame(task, after)
    weights = process.topology.weights(frame.phi, frame.present)
    return frame, weights, jnp.stack([frame.mass(process.topology, split) for split in SPLITS])


def shown(process, task, after=None):
    """The frame, the edges' weights, and the targets' weights in each split."""
    return jax.device_get(scored(process, *np.int32([task, task if after is None else after])))


def training_data(process, piece):
    """All that a piece's loss reads, by the data's own numbering."""
    frame, weights, (train, _, _) = shown(process, piece)
    ids, topology = np.asarray(process.vertex_ids), jax.device_get(process.topology)
    there, edges, targets = frame.present > 0, weights > 0, train > 0
    return (
        (ids[there], frame.x[there]),
        (ids[topology.senders[edges]], ids[topology.receivers[edges]]),
        (weights[edges], frame.edge_x[edges]),
        (np.asarray(process.target_ids)[targets], train[targets], frame.y[targets]),
    )


def equal(first, second):
    return all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second), strict=True))
