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
            kept = np.flatnonzero(needed[rows])
            read = np.zeros_like(needed)
            read[columns[kept]] = True
            row, column = np.cumsum(needed) - 1, np.cumsum(read) - 1
            shape = int(needed.sum()), int(read.sum())
            pattern = Pattern.of(row[rows[kept]], column[columns[kept]], shape)
            hops.insert(0, Block(pattern, kept.astype(np.int32), column[needed].astype(np.int32)))  # pyright: ignore
            needed = read
        self.inputs, self.outputs = (
            jax.device_put(np.flatnonzero(mask).astype(np.int32)) for mask in (needed, targets)
        )
        self.hops = jax.device_put(tuple(hops))

    def restrict(self, features: Pattern) -> tuple[Int[Array, " entries"], Pattern]:
        """The entries of sparse features that the first hop reads, and their pattern."""
        position = np.full(features.shape[0], -1)
        position[np.asarray(self.inputs)] = np.arange(len(self.inputs))
        rows, columns = position[np.asarray(features.rows)], np.asarray(features.columns)
        kept = np.flatnonzero(rows >= 0)
        pattern = Pattern.of(rows[kept], columns[kept], (len(self.inputs), features.shape[1]))
        return jax.device_put(kept.astype(np.int32)), pattern
