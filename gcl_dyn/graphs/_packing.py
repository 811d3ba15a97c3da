"""Whole graphs of any sizes, packed into one batch of a fixed shape."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from ._targets import Graphs, Sizes, owners
from ._topology import Topology


class Runs(NamedTuple):
    """Where each graph's vertices, or its edges, lie in a larger array."""

    starts: Int[Array, " graphs"]
    counts: Int[Array, " graphs"]

    @staticmethod
    def of(counts: Int[Array, " all"], chosen: Int[Array, " graphs"]) -> Runs:
        return Runs((jnp.cumsum(counts) - counts)[chosen], counts[chosen])

    def shifts(self) -> Int[Array, " graphs"]:
        """How far packing moves each run."""
        return jnp.cumsum(self.counts) - self.counts - self.starts

    def padded(self, room: int) -> Int[Array, "graphs room"]:
        """Each run's indices, then -1."""
        slots = jnp.arange(room, dtype="int32")[None]
        return jnp.where(slots < self.counts[:, None], self.starts[:, None] + slots, -1)

    def packed(self, room: int) -> tuple[Int[Array, " room"], Int[Array, " room"]]:
        """All the runs' indices, then -1; and the run of each."""
        slots, run = jnp.arange(room, dtype="int32"), owners(self.counts, room)
        return jnp.where(slots < self.counts.sum(), slots - self.shifts()[run], -1), run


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
    source: Topology | None = None,
) -> Packing:
    """`ends` has the senders and receivers. If they are a `source`'s, nothing has to be sorted."""
    fit = (jnp.cumsum(vertices.counts) <= room[0]) & (jnp.cumsum(edges.counts) <= room[1])
    vertices, edges = (runs._replace(counts=runs.counts * fit) for runs in (vertices, edges))
    (vertex, vertex_graph), (edge, edge_graph) = vertices.packed(room[0] + 1), edges.packed(room[1])
    shift = vertices.shifts()
    senders, receivers = (
        jnp.where(edge >= 0, end[edge] + shift[edge_graph], room[0]) for end in ends
    )
    n_node = jnp.append(vertices.counts, room[0] + 1 - vertices.counts.sum())
    n_edge = jnp.append(edges.counts, room[1] - edges.counts.sum())
    orders = (None, None) if source is None else _orders(source, vertices, edges, room)
    graphs = Graphs(n_node, n_edge, room[0] + 1, sizes)
    topology = Topology(senders, receivers, room[0] + 1, graphs, orders)
    return Packing(topology, vertex, edge, vertex_graph, edge_graph, fit)


def _orders(source: Topology, vertices: Runs, edges: Runs, room: tuple[int, int]) -> list[Array]:
    """A graph's edges and self-loops are one run in either sorted order, so they can be copied."""
    entries = Runs(vertices.starts + edges.starts, vertices.counts + edges.counts)
    place, graph = entries.packed(sum(room) + 1)
    # The padding's loops come first, since its edges all meet at the last vertex.
    slots = jnp.arange(len(place), dtype="int32")
    vertex = slots - edges.counts.sum()
    padding = jnp.where(vertex <= room[0], room[1] + vertex, slots - room[0] - 1)
    of_edge, of_loop = edges.shifts()[graph], vertices.shifts()[graph] + room[1] - source.edges
    found = (order.order[place] for order in (source.pattern.by_row, source.pattern.by_column))
    return [
        jnp.where(place < 0, padding, entry + jnp.where(entry < source.edges, of_edge, of_loop))
        for entry in found
    ]
