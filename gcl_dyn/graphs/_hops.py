"""How a model meets a stack of graphs: one hop for each round of messages."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ._blocks import Block, Blocks
from ._sparse import Pattern, SparseMatrix
from ._topology import Topology


class Wiring(eqx.Module):
    """Graphs on one topology, without their features. The first axis is 1 for what they share.

    `adjacency` holds the values of `Â`.
    """

    topology: Topology
    phi: Float[Array, "stack edges"]
    edge_x: Float[Array, "stack edges edge_features"]
    present: Float[Array, "stack vertices"]
    adjacency: Float[Array, "stack entries"]

    @staticmethod
    def of(topology: Topology, phi: Array, edge_x: Array, present: Array) -> Wiring:
        return Wiring(topology, phi, edge_x, present, topology.adjacency(phi, present).values)

    @property
    def weights(self) -> Float[Array, "stack edges"]:
        return self.topology.weights(self.phi, self.present)

    def hops(self, depth: int, blocks: Blocks | None = None) -> list[Hop]:
        return [Hop(self, block) for block in ([None] * depth if blocks is None else blocks.hops)]


class Hop(eqx.Module):
    """One round of messages, from the `columns` of its pattern to the `rows`. `hop @ h` is `Â h`.

    The entries are the edges and each row's self-loop. A pruned hop has fewer rows than columns.
    """

    wiring: Wiring
    block: Block | None

    @property
    def pattern(self) -> Pattern:
        return self.wiring.topology.pattern if self.block is None else self.block.pattern

    @property
    def isolated(self) -> bool:
        """Whether there is no edge at all, as among replayed rows."""
        return self.wiring.topology.edges == 0

    @property
    def weights(self) -> Float[Array, "stack entries"]:
        """Each entry's `phi * m[s] * m[r]`, which is 0 on the self-loops."""
        return self._entries(self.wiring.weights)

    @property
    def edge_x(self) -> Float[Array, "stack entries edge_features"]:
        return self._entries(self.wiring.edge_x)

    @property
    def loops(self) -> Bool[Array, " entries"]:
        entries = jnp.arange(len(self.pattern.rows)) if self.block is None else self.block.entries
        return entries >= self.wiring.topology.edges

    def own(self, h: Float[Array, "stack columns width"]) -> Float[Array, "stack rows width"]:
        """The values of the receiving vertices themselves."""
        return h if self.block is None else h[:, self.block.own]

    def __matmul__(
        self, h: Float[Array, "stack columns width"]
    ) -> Float[Array, "stack rows width"]:
        if self.isolated:
            return self.own(h)
        values = self.wiring.adjacency
        values = values if self.block is None else values[:, self.block.entries]
        return SparseMatrix(values, self.pattern) @ h

    def _entries(self, edges: Array) -> Array:
        loops = [(0, 0), (0, self.wiring.topology.vertices)] + [(0, 0)] * (edges.ndim - 2)
        padded = jnp.pad(edges, loops)
        return padded if self.block is None else padded[:, self.block.entries]
