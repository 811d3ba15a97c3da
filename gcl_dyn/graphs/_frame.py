"""What a graph holds at one time, and its two forms as a `jraph.GraphsTuple`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float

from .._arrays import to_device, traced
from .._errors import InputError
from ._checks import SPLITS, check_arrays, check_pairs
from ._sparse import SparseMatrix
from ._targets import Graphs, Pairs, joining
from ._topology import Topology

Features = Float[Array, "vertices features"] | SparseMatrix
VERTEX_FIELDS = ("x", "y", "present", *SPLITS)
EDGE_FIELDS = ("phi", "edge_x")

# What each source of change moves. A label's weight belongs to the targets.
SOURCES = {
    "features": ("x",),
    "edges": EDGE_FIELDS,
    "vertices": ("present",),
    "targets": ("y", "train"),
}
FIELDS = tuple(name for names in SOURCES.values() for name in names)  # all that the loss reads


class Frame(eqx.Module):
    """The data on a topology at one time. All of it is real-valued, so it can be differentiated.

    Classes are one-hot rows of `y`. `train`, `validation` and `test` weigh each target's label,
    and are 0 where it has none. `edge_x` has no columns when there are no edge features.
    """

    x: Features
    y: Float[Array, "targets outputs"]
    phi: Float[Array, " edges"]
    edge_x: Float[Array, "edges edge_features"]
    present: Float[Array, " vertices"]
    train: Float[Array, " targets"]
    validation: Float[Array, " targets"]
    test: Float[Array, " targets"]

    def replace(self, **fields: Any) -> Frame:
        return dataclasses.replace(self, **fields)

    def select(self, names: Any) -> dict[str, Array]:
        return {name: getattr(self, name) for name in names}

    def mass(self, topology: Topology, split: str = "train") -> Float[Array, " targets"]:
        """Each target's weight in a loss or a score."""
        return topology.presence(self.present) * getattr(self, split)

    @staticmethod
    def of(graph: jraph.GraphsTuple, classes: int | None = None) -> Frame:
        """The frame of a graph made by `gcl_dyn.graph`; integer labels need `classes`."""
        fields = graph_fields(graph)
        x, y = fields["x"], jnp.asarray(fields["y"])
        if y.ndim == 1:
            labelled, y = y >= 0, jax.nn.one_hot(y, classes or 1, dtype=float)
        else:
            labelled = ~jnp.isnan(y).any(-1)
            y = jnp.where(labelled[:, None], y, 0).astype(float)
        splits = {name: jnp.where(labelled, fields[name].astype(float), 0) for name in SPLITS}
        rest = {name: jnp.asarray(fields[name], float) for name in ("present", *EDGE_FIELDS)}
        x = SparseMatrix.from_scipy(x) if scipy.sparse.issparse(x) else jnp.asarray(x, float)
        return Frame(x=x, y=y, **splits, **rest)

    def graph(self, topology: Topology) -> jraph.GraphsTuple:
        """The frame as `gcl_dyn.graph` makes it. Other labels than vertices' go in `globals`."""
        nodes, labels = dict(x=dense(self.x), present=self.present), self.select(("y", *SPLITS))
        if topology.targets is None:
            return _with_targets(nodes | labels, self.select(EDGE_FIELDS), topology)
        graph = _with_targets(nodes, self.select(EDGE_FIELDS), topology)
        return graph._replace(globals=(graph.globals or {}) | labels)  # pyright: ignore


def graph(
    x: Any,
    senders: Any,
    receivers: Any,
    y: Any = None,
    *,
    phi: Any = None,
    edge_x: Any = None,
    present: Any = None,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
) -> jraph.GraphsTuple:
    """One labelled graph, as a `GraphsTuple` whose `nodes` and `edges` are dictionaries.

    - `x`: (vertices, features), dense or SciPy sparse.
    - `senders`, `receivers`: (edges,). List an undirected edge both ways.
    - `y`: (vertices,) integer classes with -1 for none, or (vertices, outputs) floats with NaN.
      Without it nothing has a label, which is enough to predict on.
    - `phi`: (edges,) weights, at least 0; 1 by default. `edge_x`: (edges, edge features).
    - `present`: (vertices,) in [0, 1]; 1 by default.
    - `train`, `validation`, `test`: (vertices,) masks. By default whatever is not held out trains.
    """
    y = np.full(np.shape(x)[:1], -1) if y is None else y
    given = dict(x=x, y=y, phi=phi, edge_x=edge_x, present=present)
    given |= dict(train=train, validation=validation, test=test)
    fields = check_arrays(senders, receivers, given)
    nodes, edges = (
        {name: fields[name] for name in names} for names in (VERTEX_FIELDS, EDGE_FIELDS)
    )
    return _pack(nodes, edges, fields["senders"], fields["receivers"])


def graph_fields(graph: Any) -> dict[str, Any]:
    """The checked arrays of a labelled graph, with defaults filled in."""
    if not isinstance(graph, jraph.GraphsTuple):
        raise InputError(f"Expected a jraph.GraphsTuple; got {type(graph).__name__}.")
    nodes: Any = graph.nodes
    edges: Any = {} if graph.edges is None else graph.edges
    if not (isinstance(nodes, Mapping) and isinstance(edges, Mapping) and {"x", "y"} <= set(nodes)):
        raise InputError(
            "A graph's nodes must be a dictionary with 'x' and 'y', and its edges a dictionary "
            "or None. Build it with gcl_dyn.graph(x, senders, receivers, y)."
        )
    for name in sorted({*nodes} - {*VERTEX_FIELDS} | {*edges} - {*EDGE_FIELDS}):
        raise InputError(f"A graph has the unknown key {name!r}; see gcl_dyn.graph for the keys.")
    if len(graph.n_node) > 1 and "present" not in nodes:
        raise InputError(
            "A batched or padded graph needs nodes['present'] to tell padding from vertices. "
            "Build it with gcl_dyn.graph before padding."
        )
    return check_arrays(graph.senders, graph.receivers, {**nodes, **edges})


def model_input(
    topology: Topology, x: Features, phi: Array, edge_x: Array, present: Array
) -> jraph.GraphsTuple:
    """What a model sees: `nodes` is x, and `edges` is the weight `a` followed by edge features."""
    edges = jnp.concatenate([topology.weights(phi, present)[:, None], edge_x], axis=1)
    return _with_targets(dense(x), edges, topology)


def unpack(graph: Any, level: str) -> tuple[Topology, Features, Array, Array, Array]:
    """The topology, x, phi, edge_x and presence of a graph in either form. No label is read."""
    nodes, edges = graph.nodes, graph.edges
    if not isinstance(nodes, Mapping):
        nodes = dict(x=nodes)
        edges = None if edges is None else dict(phi=edges[:, 0], edge_x=edges[:, 1:])
    vertices = np.shape(nodes.get("x", ()))[:1]
    given = dict(x=nodes.get("x"), present=nodes.get("present"), y=np.full(vertices, -1))
    fields = check_arrays(graph.senders, graph.receivers, given | dict(edges or {}))
    x, ends, targets = fields["x"], (fields["senders"], fields["receivers"]), None
    if level == "graph":
        targets = Graphs(graph.n_node, graph.n_edge, *vertices)
    elif level == "edge":
        targets = _pairs(graph.globals, ends, *vertices)

    def floats(array: Any) -> Array:
        return jnp.asarray(array, None if array.dtype.kind == "f" and traced(array) else float)

    x = SparseMatrix.from_scipy(x) if scipy.sparse.issparse(x) else floats(x)
    dtype = x.values.dtype if isinstance(x, SparseMatrix) else x.dtype
    phi, edge_x, present = (jnp.asarray(fields[k], dtype) for k in (*EDGE_FIELDS, "present"))
    return Topology(*ends, *vertices, targets=targets), x, phi, edge_x, present


def _pairs(about: Any, ends: tuple[Any, Any], vertices: int) -> Pairs:
    """The pairs that `globals` names, or else the graph's own edges."""
    if not (isinstance(about, Mapping) and "senders" in about):
        return Pairs(*ends, np.arange(len(ends[0])), vertices)
    pairs = check_pairs(about["senders"], about["receivers"], vertices)
    edge = about["edge"] if "edge" in about else joining(ends, pairs)
    return Pairs(*pairs, edge, vertices)


def dense(x: Features) -> Array:
    return x.dense() if isinstance(x, SparseMatrix) else x


def squared_rows(x: Features) -> Float[Array, " vertices"]:
    if not isinstance(x, SparseMatrix):
        return (x**2).sum(1)
    return (SparseMatrix(x.values**2, x.pattern) @ jnp.ones((x.shape[1], 1), x.values.dtype))[:, 0]


def stored_features(x: Any) -> Features:
    """Features that never change, kept sparse when they are wide and mostly zero."""
    if traced(x):
        return x
    filled = x.nnz if scipy.sparse.issparse(x) else np.count_nonzero(x)
    if x.shape[1] >= 128 and filled <= 0.1 * x.shape[0] * x.shape[1]:
        return SparseMatrix.from_scipy(scipy.sparse.csr_array(x))
    return to_device(np.asarray(x.toarray() if scipy.sparse.issparse(x) else x, float))


def _with_targets(nodes: Any, edges: Any, topology: Topology) -> jraph.GraphsTuple:
    """Whole graphs are told apart by `n_node` and `n_edge`, and pairs are listed in `globals`."""
    graph, targets = _pack(nodes, edges, topology.senders, topology.receivers), topology.targets
    if isinstance(targets, Graphs):
        return graph._replace(n_node=targets.n_node, n_edge=targets.n_edge)
    if isinstance(targets, Pairs):
        pairs = dict(senders=targets.senders, receivers=targets.receivers, edge=targets.edge)
        return graph._replace(globals=pairs)
    return graph


def _pack(nodes: Any, edges: Any, senders: Any, receivers: Any) -> jraph.GraphsTuple:
    vertices = (nodes["x"] if isinstance(nodes, dict) else nodes).shape[0]
    counts: list[Any] = [np.array([size], np.int32) for size in (vertices, len(senders))]
    return jraph.GraphsTuple(nodes, edges, receivers, senders, None, *counts)
