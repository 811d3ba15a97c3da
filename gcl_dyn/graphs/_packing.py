"""Whole graphs of any sizes, packed into one batch of a fixed shape."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from ._targets import Graphs, Sizes
from ._topology import Topology


class Runs(NamedTuple):
    """Where each graph's vertices, or its edges, lie in a larger array."""

    starts: Int[Array, " graphs"]
    counts: Int[Array, " graphs"]

    @staticmethod
    def of(counts: Int[Array, " all"], chosen: Int[Array, " graphs"]) -> "Runs":
        return Runs((jnp.cumsum(counts) - counts)[chosen], counts[chosen])

    def padded(self, room: int) -> Int[Array, "graphs room"]:
        """Each run's indices, then -1."""
        slots = jnp.arange(room, dtype="int32")[None]
        return jnp.where(slots < self.counts[:, None], self.starts[:, None] + slots, -1)

    def packed(self, room: int) -> tuple[Int[Array, " room"], Int[Array, " room"]]:
        """All the runs' indices, then -1; and the run of each."""
        ends, slots = jnp.cumsum(self.counts), jnp.arange(room, dtype="int32")
        run = jnp.minimum(jnp.searchsorted(ends, slots, "right"), len(ends) - 1)
        return jnp.where(slots < ends[-1], (self.starts - ends + self.counts)[run] + slots, -1), run


class Packing(NamedTuple):
    """The vertices and edges that a batch copies (-1 for padding), and the graph of each.

    The topology ends with a graph of padding. The graphs that `fit` come first; the rest are empty.
    """

    topology: Topology
    vertices: Int[Array, " vertices"]
    edges: Int[Array, " edges"]
    vertex_graph: Int[Array, " vertices"]
    edge_graph: Int[Array, " edges"]
    fit: Bool[Array, " graphs"]


def pack(
    ends: Int[Array, "2 all"],
    vertices: Runs,
    edges: Runs,
    room: tuple[int, int],
    sizes: tuple[Sizes, Sizes],
) -> Packing:
    """`ends` has the senders and receivers, numbered as `vertices` counts."""
    fit = (jnp.cumsum(vertices.counts) <= room[0]) & (jnp.cumsum(edges.counts) <= room[1])
    vertices, edges = (runs._replace(counts=runs.counts * fit) for runs in (vertices, edges))
    (vertex, vertex_graph), (edge, edge_graph) = vertices.packed(room[0] + 1), edges.packed(room[1])
    shift = jnp.cumsum(vertices.counts) - vertices.counts - vertices.starts
    senders, receivers = (
        jnp.where(edge >= 0, end[edge] + shift[edge_graph], room[0]) for end in ends
    )
    n_node = jnp.append(vertices.counts, room[0] + 1 - vertices.counts.sum())
    n_edge = jnp.append(edges.counts, room[1] - edges.counts.sum())
    topology = Topology(senders, receivers, room[0] + 1, Graphs(n_node, n_edge, room[0] + 1, sizes))
    return Packing(topology, vertex, edge, vertex_graph, edge_graph, fit)
