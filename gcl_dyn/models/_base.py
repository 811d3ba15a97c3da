"""What a model can declare in order to take the fast path, and how any model is called."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from ..graphs import Frame, SparseMatrix, Topology, model_input

Model = Callable[[jraph.GraphsTuple], Any]


class AbstractConvolution(eqx.Module):
    """A model that starts with `Â^k x W`, and meets the graph only through products with `Â`.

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
        """How many products with `Â` there are in all."""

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
        self, z: Float[Array, "*stack vertices width"], hops: Sequence[SparseMatrix]
    ) -> Float[Array, "*stack targets outputs"]:
        """The outputs, from `z = Â^k x W`. Apply each remaining hop once, in order."""

    def __call__(self, graph: jraph.GraphsTuple) -> Float[Array, "vertices outputs"]:
        plain: Any = _plain(graph)
        x = jnp.asarray(plain.nodes)
        topology = Topology(plain.senders, plain.receivers, len(x))
        weights = jnp.ones(topology.edges, x.dtype) if plain.edges is None else plain.edges[:, 0]
        hops = [topology.adjacency(weights, jnp.ones(len(x), x.dtype))] * self.depth
        z = propagate(hops[: self.leading_hops], x @ self.first_layer)
        return self.finish(z, hops[self.leading_hops :])


def propagate(hops: Sequence[SparseMatrix], x: Array) -> Array:
    for hop in hops:
        x = hop @ x
    return x


def predict(model: Model, graph: jraph.GraphsTuple) -> Float[Array, "vertices outputs"]:
    """Any model's outputs on a graph. The model never sees the labels."""
    outputs: Any = model(_plain(graph))
    return outputs.nodes if isinstance(outputs, jraph.GraphsTuple) else outputs  # pyright: ignore


def _plain(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    if not isinstance(graph.nodes, Mapping):
        return graph
    frame = Frame.of(graph)
    topology = Topology(graph.senders, graph.receivers, len(frame.present))
    return model_input(topology, frame.x, frame.phi, frame.edge_x, frame.present)
