"""Targets that are not vertices: pairs of vertices, and whole graphs."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._arrays import divide, traced
from ._sparse import Pattern, SparseMatrix, pair


class Pairs(eqx.Module):
    """Ordered pairs of vertices. `edge` is the candidate edge that joins each, or -1.

    With `negatives`, the pairs come in runs: one to be ranked, then that many rivals.
    """

    pattern: Pattern
    edge: Int[Array, " targets"]
    negatives: int = eqx.field(static=True)

    def __init__(
        self, senders: Any, receivers: Any, edge: Any, vertices: int, negatives: int = 0
    ) -> None:
        self.pattern = Pattern.of(receivers, senders, (vertices, vertices))
        self.edge, self.negatives = jax.device_put(edge.astype("int32")), negatives

    def __len__(self) -> int:
        return self.edge.shape[-1]

    @property
    def senders(self) -> Int[Array, " targets"]:
        return self.pattern.columns

    @property
    def receivers(self) -> Int[Array, " targets"]:
        return self.pattern.rows

    def presence(self, present: Float[Array, "stack vertices"]) -> Float[Array, "stack targets"]:
        return pair(self.pattern, present[..., None], present[..., None])

    def along(
        self, edges: Float[Array, "stack edges width"]
    ) -> Float[Array, "stack targets width"]:
        """The row of each pair's own edge, or zeros where it has none."""
        return jnp.pad(edges, ((0, 0), (0, 1), (0, 0)))[:, self.edge]


def joining(edges: tuple[Any, Any], pairs: tuple[Any, Any]) -> Int[np.ndarray, " pairs"]:
    """The first of the edges, (senders, receivers), that joins each of the pairs; or -1."""
    known, wanted = (np.asarray(s, np.int64) << 32 | np.asarray(r) for s, r in (edges, pairs))
    codes, first = np.unique(np.append(known, -1), return_index=True)
    found = np.searchsorted(codes, wanted, "right") - 1
    return np.where(codes[found] == wanted, first[found], -1)


def owners(counts: Int[Array, " runs"], room: int) -> Int[Array, " room"]:
    """The run that each place is in; the last one, beyond their end."""
    return jnp.repeat(jnp.arange(len(counts), dtype="int32"), counts, total_repeat_length=room)


class Sizes(eqx.Module):
    """The mean, standard deviation and maximum of the graphs' vertex or edge counts."""

    mean: int = eqx.field(static=True)
    deviation: int = eqx.field(static=True)
    largest: int = eqx.field(static=True)

    @staticmethod
    def of(counts: np.ndarray) -> Sizes:
        return Sizes(math.ceil(counts.mean()), math.ceil(counts.std()), int(counts.max()))

    def room(self, graphs: int) -> int:
        """What that many random graphs almost always fit in."""
        likely = graphs * self.mean + math.ceil(3 * self.deviation * graphs**0.5) + self.largest
        return min(likely, graphs * self.largest)


class Graphs(eqx.Module):
    """Consecutive runs of `n_node` vertices and `n_edge` edges, as in a batched `GraphsTuple`.

    `sizes` describes the two counts, for fixed shapes; it must be given if they are traced.
    """

    pattern: Pattern
    n_node: Int[Array, " targets"]
    n_edge: Int[Array, " targets"]
    sizes: tuple[Sizes, Sizes] | None

    def __init__(
        self, n_node: Any, n_edge: Any, vertices: int, sizes: tuple[Sizes, Sizes] | None = None
    ) -> None:
        known = not traced((n_node, n_edge))
        xp: Any = np if known else jnp
        n_node, n_edge = xp.asarray(n_node, "int32"), xp.asarray(n_edge, "int32")
        each = xp.arange(vertices)
        owner = np.repeat(np.arange(len(n_node)), n_node) if known else owners(n_node, vertices)
        self.pattern = Pattern.of(owner, each, (len(n_node), vertices), (each, each))
        self.sizes = (Sizes.of(n_node), Sizes.of(n_edge)) if sizes is None and known else sizes
        self.n_node, self.n_edge = jax.device_put((n_node, n_edge))

    def __len__(self) -> int:
        return self.n_node.shape[-1]

    @property
    def owner(self) -> Int[Array, " vertices"]:
        return self.pattern.rows

    def presence(self, present: Float[Array, "stack vertices"]) -> Float[Array, "stack targets"]:
        """A graph is as present as its vertices are on average."""
        totals = SparseMatrix(present, self.pattern) @ jnp.ones_like(present[:1, :, None])
        return divide(totals[..., 0], self.n_node[None].astype(present.dtype))
