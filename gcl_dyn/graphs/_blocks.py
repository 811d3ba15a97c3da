"""The part of a graph that a model has to read in order to predict on a few vertices."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from ._sparse import Pattern
from ._topology import Topology


class Block(eqx.Module):
    """The `entries` of the whole pattern that a hop uses, and each row's `own` column."""

    pattern: Pattern
    entries: Int[Array, " entries"]
    own: Int[Array, " rows"]


class Blocks(eqx.Module):
    """A receptive field: each hop maps the vertices that it reads to those that the next reads.

    Hops take their values from the whole graph's adjacency, so degrees and results are exact.
    """

    inputs: Int[Array, " inputs"]
    outputs: Int[Array, " outputs"]
    hops: tuple[Block, ...]

    def __init__(
        self, topology: Topology, targets: Bool[np.ndarray, " vertices"], depth: int
    ) -> None:
        rows, columns = np.asarray(topology.pattern.rows), np.asarray(topology.pattern.columns)
        needed, hops = targets, []
        for _ in range(depth):
            read = np.zeros_like(needed)
            read[columns[needed[rows]]] = True
            kept, pattern = topology.pattern.part(needed, read)
            own = np.flatnonzero(needed[read]).astype("int32")
            hops.insert(0, Block(pattern, *jax.device_put((kept, own))))
            needed = read
        ends = [np.flatnonzero(mask).astype("int32") for mask in (needed, targets)]
        (self.inputs, self.outputs), self.hops = jax.device_put(ends), tuple(hops)

    def restrict(self, features: Pattern) -> tuple[Int[Array, " entries"], Pattern]:
        """The entries of sparse features that the first hop reads, and their pattern."""
        read = np.zeros(features.shape[0], bool)
        read[np.asarray(self.inputs)] = True
        kept, pattern = features.part(read, np.ones(features.shape[1], bool))
        return jax.device_put(kept), pattern
