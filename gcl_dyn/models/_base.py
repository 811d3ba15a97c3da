"""What a model can declare in order to take the fast path, and how any model is called."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float
from scipy.sparse import issparse

from .._errors import InputError
from ..graphs import Hop, Topology, Wiring, dense, model_input, unpack

Model = Callable[[jraph.GraphsTuple], Any]


class AbstractConvolution(eqx.Module):
    """A model that starts with `Â^k x W`, and meets the graph only through a fixed number of hops.

    Declaring this lets the cost precompute `Â^k x`, keep sparse features sparse, hold the
    follower's feature move in low rank, and skip vertices that no training target sees. A model
    that does not declare it gets the same answers, more slowly.
    """

    @property
    @abc.abstractmethod
    def first_layer(self) -> Float[Array, "features width"]:
        """W."""

    @property
    @abc.abstractmethod
    def leading_hops(self) -> int:
        """k."""

    @property
    @abc.abstractmethod
    def depth(self) -> int:
        """How many hops there are in all."""

    @property
    def level(self) -> str:
        """What it predicts for: each `"vertex"`, `"edge"` or `"graph"`."""
        return "vertex"

    @property
    def linear(self) -> bool:
        """Whether the output is `Â^k x W`, plus at most a bias listed after W among the weights."""
        return False

    @property
    def smooth(self) -> bool | None:
        """Whether the output has continuous derivatives; `None` leaves that to be tested."""
        return True if self.linear else None

    @abc.abstractmethod
    def finish(
        self, z: Float[Array, "stack columns width"], hops: Sequence[Hop]
    ) -> Float[Array, "stack rows outputs"]:
        """Each vertex's outputs, from `z = Â^k x W`. Apply each remaining hop once, in order."""

    def readout(
        self, h: Float[Array, "stack vertices width"], wiring: Wiring
    ) -> Float[Array, "stack targets outputs"]:
        """From the vertices' outputs to those of `wiring.topology.targets`."""
        return h

    def __call__(self, graph: jraph.GraphsTuple) -> Float[Array, "targets outputs"]:
        topology, x, *fields = unpack(graph, self.level)
        wiring = Wiring.of(topology, *(field[None] for field in fields))
        hops = wiring.hops(self.depth)
        z = propagate(hops[: self.leading_hops], (x @ self.first_layer)[None])
        return self.readout(self.finish(z, hops[self.leading_hops :]), wiring)[0]


def propagate(hops: Sequence[Any], x: Array) -> Array:
    for hop in hops:
        x = hop @ x
    return x


def predict(
    model: Model, graph: jraph.GraphsTuple | Sequence[jraph.GraphsTuple], pairs: Any = None
) -> Float[Array, "targets outputs"]:
    """Any model's outputs on a graph, or on a list of graphs. The model never sees the labels.

    A model of edges predicts for `pairs`, (senders, receivers), by default the graph's own edges.
    """
    if listed := not isinstance(graph, jraph.GraphsTuple):
        graph = _batched(graph)
    if pairs is not None:
        if isinstance(model, AbstractConvolution) and model.level != "edge":
            raise InputError(
                f"pairs needs a model of edges, such as an EdgeHead; this one predicts for each "
                f"{model.level}."
            )
        graph = graph._replace(globals=dict(zip(("senders", "receivers"), pairs, strict=True)))
    if isinstance(model, AbstractConvolution):
        return model(graph)
    paired = isinstance(graph.globals, Mapping) and "senders" in graph.globals
    level = "edge" if paired else "graph" if listed or len(graph.n_node) > 1 else "vertex"
    topology, x, *fields = unpack(graph, level)
    return call(model, topology, dense(x), *fields)


def _batched(graphs: Sequence[jraph.GraphsTuple]) -> jraph.GraphsTuple:
    if not graphs or not all(isinstance(one, jraph.GraphsTuple) for one in graphs):
        raise InputError("graph must be a jraph.GraphsTuple, or a list of at least one.")
    unlabelled = [one._replace(globals=None) for one in graphs]
    return jraph.batch_np(jax.tree.map(lambda a: a.toarray() if issparse(a) else a, unlabelled))


def call(
    model: Model, topology: Topology, x: Array, phi: Array, edge_x: Array, present: Array
) -> Float[Array, "targets outputs"]:
    """A model that returns a graph has its outputs in `globals`, or for vertices in `nodes`."""
    outputs: Any = model(model_input(topology, x, phi, edge_x, present))
    if not isinstance(outputs, jraph.GraphsTuple):
        return outputs
    in_nodes = topology.level == "vertex" or outputs.globals is None
    return jnp.asarray(outputs.nodes if in_nodes else outputs.globals)
