"""What a replay memory keeps of a target: copies, which need nothing of the old graph."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..graphs import Neighbours, Runs, Sizes, dense, pack
from ..models import Model
from ._batch import Group
from ._excerpt import forest_group, packed_group
from ._scene import Scene


class TreeCopies(eqx.Module):
    """A vertex, or the ends of an edge, with sampled neighbours if there is a `fanout`."""

    x: Float[Array, "*targets vertices features"]
    phi: Float[Array, "*targets edges"]
    edge_x: Float[Array, "*targets edges edge_features"]
    fanout: tuple[int, ...] = eqx.field(static=True)
    level: str = eqx.field(static=True)

    @staticmethod
    def of(
        scene: Scene,
        targets: Int[Array, " targets"],
        hops: int,
        fanout: tuple[int, ...],
        key: PRNGKeyArray,
    ) -> TreeCopies:
        """The copies hold rows of `Â^hops x`."""
        frame, topology = scene.frame, scene.topology
        neighbours = Neighbours(topology, topology.weights(frame.phi, frame.present)[None])
        trees = neighbours.sample(jnp.zeros_like(targets), targets, fanout, key)
        x, edge_x = scene.propagated(hops).rows(trees.vertices), _rows(frame.edge_x, trees.edges)
        return TreeCopies(x, trees.phi, edge_x, fanout, topology.level)

    @staticmethod
    def made_up(x: Float[Array, "targets features"], edge_features: int) -> TreeCopies:
        """Vertices without edges."""
        edges = jnp.zeros((len(x), 0, 1 + edge_features), x.dtype)
        return TreeCopies(x[:, None], edges[..., 0], edges[..., 1:], (), "vertex")

    def group(self, model: Model, y: Array, weights: Array) -> Group:
        fields = self.x, self.phi, self.edge_x
        return forest_group(model, self.fanout, self.level, *fields, y, weights)


class GraphCopies(eqx.Module):
    """Whole graphs, each with room for the largest. `ends` count within a graph."""

    x: Float[Array, "*targets vertices features"]
    present: Float[Array, "*targets vertices"]
    phi: Float[Array, "*targets edges"]
    edge_x: Float[Array, "*targets edges edge_features"]
    ends: Int[Array, "*targets edges 2"]
    counts: Int[Array, "*targets 2"]
    sizes: tuple[Sizes, Sizes]

    @staticmethod
    def of(scene: Scene, targets: Int[Array, " targets"]) -> GraphCopies:
        frame, topology = scene.frame, scene.topology
        graphs: Any = topology.targets
        runs = Runs.of(graphs.n_node, targets), Runs.of(graphs.n_edge, targets)
        vertices, edges = (r.padded(s.largest) for r, s in zip(runs, graphs.sizes, strict=True))
        ends = _rows(jnp.stack([topology.senders, topology.receivers], 1), edges)
        ends = (ends - runs[0].starts[:, None, None]) * (edges >= 0)[..., None]
        x, present = (_rows(field, vertices) for field in (dense(frame.x), frame.present))
        phi, edge_x = (_rows(field, edges) for field in (frame.phi, frame.edge_x))
        counts = jnp.stack([run.counts for run in runs], 1)
        return GraphCopies(x, present, phi, edge_x, ends.astype("int32"), counts, graphs.sizes)

    def group(self, model: Model, y: Array, weights: Array) -> Group:
        room, numbers = (self.present.size, self.phi.size), jnp.arange(len(y), dtype="int32")
        vertices, edges = (Runs(numbers * (room[i] // len(y)), self.counts[:, i]) for i in range(2))
        ends = (self.ends + vertices.starts[:, None, None]).reshape(-1, 2).T
        packing = pack(ends, vertices, edges, room, self.sizes)
        x, present, phi, edge_x = (
            jax.lax.collapse(field, 0, 2)[rows]
            for fields, rows in (
                ((self.x, self.present), packing.vertices),
                ((self.phi, self.edge_x), packing.edges),
            )
            for field in fields
        )
        return packed_group(packing, x, phi, edge_x, present, y, weights)


Copies = TreeCopies | GraphCopies


def _rows(field: Array, index: Array) -> Array:
    """Some rows, with zeros for -1."""
    return jnp.pad(field, [(0, 1)] + [(0, 0)] * (field.ndim - 1))[index]
