"""Small graphs, and ways to read a process with few compilations."""

import equinox as eqx
import jax
import networkx as nx
import numpy as np

import gcl_dyn
from gcl_dyn.graphs import dense
from gcl_dyn.processes import DriftingSBM, Static

KEY, OTHER = jax.random.key(0), jax.random.key(1)
STILL = dict(feature_drift=0, edge_drift=0, vertex_drift=0, concept_drift=0)


def sbm(key=KEY, **options):
    return DriftingSBM(12, 2.0, features=4, classes=3, degree=4, key=key, **options)


def random_graph(vertices=12, edges=20, features=4, classes=4, **fields):
    """A simple undirected graph, in which vertex v is in class v % classes."""
    ends = np.array(nx.gnm_random_graph(vertices, edges, seed=0).edges)
    senders, receivers = np.vstack([ends, ends[:, ::-1]]).T
    x = np.random.default_rng(0).normal(size=(vertices, features))
    fields = dict(x=x, y=np.arange(vertices) % classes) | fields
    return gcl_dyn.graph(senders=senders, receivers=receivers, **fields)


def static(*sizes, horizon=10.0, **fields):
    return Static(random_graph(*sizes, **fields), horizon)


@eqx.filter_jit
def _frames(process, pieces, times):
    def frame(piece, t):
        frame = process.frame(piece, t)
        return frame.replace(x=dense(frame.x))

    return jax.lax.map(lambda at: frame(*at), (pieces, times))


def frames(process, times, side="right"):
    """The frames at `times`, stacked, as NumPy arrays. `side` breaks ties at breakpoints."""
    times = np.asarray(times, float)
    pieces = np.searchsorted(process.breakpoints[1:-1], times, side).astype(np.int32)
    return jax.device_get(_frames(process, pieces, times))


def adjacency(process, stacked):
    """Dense matrices `A[time, receiver, sender]` of the weights `phi * m * m`."""
    topology = jax.device_get(process.topology)
    matrices = np.zeros((len(stacked.phi), topology.vertices, topology.vertices))
    np.add.at(matrices, np.s_[:, topology.receivers, topology.senders], stacked.phi)
    return matrices * stacked.present[:, None, :] * stacked.present[:, :, None]


def same(first, second):
    leaves = [jax.tree.leaves(eqx.filter(tree, eqx.is_array)) for tree in (first, second)]
    return all(np.array_equal(a, b) for a, b in zip(*leaves, strict=True))
