"""The fixed universe of vertices and candidate edges, and its normalised adjacency."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._arrays import namespace
from ._sparse import Pattern, SparseMatrix, pair
from ._targets import Graphs, Pairs


class Topology(eqx.Module):
    """Vertices and directed candidate edges. The pattern lists the edges, then the self-loops.

    Labels are on the `targets`, or without them on the vertices.
    """

    pattern: Pattern
    targets: Pairs | Graphs | None

    def __init__(
        self,
        senders: Any,
        receivers: Any,
        vertices: int,
        targets: Pairs | Graphs | None = None,
        orders: Any = (None, None),
    ) -> None:
        self.targets = targets
        xp = namespace(senders, receivers)
        loops = xp.arange(vertices, dtype="int32")
        rows, columns = (xp.concatenate([ends, loops]) for ends in (receivers, senders))
        self.pattern = Pattern.of(rows, columns, (vertices, vertices), orders)

    @property
    def vertices(self) -> int:
        return self.pattern.shape[0]

    @property
    def edges(self) -> int:
        return self.pattern.rows.shape[-1] - self.vertices

    @property
    def senders(self) -> Int[Array, " edges"]:
        return self.pattern.columns[..., : self.edges]

    @property
    def receivers(self) -> Int[Array, " edges"]:
        return self.pattern.rows[..., : self.edges]

    @property
    def labels(self) -> int:
        """How many targets there are."""
        return self.vertices if self.targets is None else len(self.targets)

    @property
    def level(self) -> str:
        if self.targets is None:
            return "vertex"
        return "edge" if isinstance(self.targets, Pairs) else "graph"

    def presence(self, present: Float[Array, "*stack vertices"]) -> Float[Array, "*stack targets"]:
        """How present each target is."""
        if self.targets is None:
            return present
        stacked = self.targets.presence(present.reshape(-1, self.vertices))
        return stacked.reshape(*present.shape[:-1], -1)

    def weights(
        self, phi: Float[Array, "*stack edges"], present: Float[Array, "*stack vertices"]
    ) -> Float[Array, "*stack edges"]:
        return phi * present[..., self.senders] * present[..., self.receivers]

    def adjacency(
        self, phi: Float[Array, "*stack edges"], present: Float[Array, "*stack vertices"]
    ) -> SparseMatrix:
        """`D^-1/2 (A + I) D^-1/2`, where the edge from s to r weighs `phi * m[s] * m[r]`."""
        stack = jnp.broadcast_shapes(phi.shape[:-1], present.shape[:-1])
        size = int(np.prod(stack))
        phi, present = (
            jnp.broadcast_to(a, stack + a.shape[-1:]).reshape(size, a.shape[-1])
            for a in (phi, present)
        )
        phi, present = jnp.pad(phi, ((0, 0), (0, self.vertices))), present[..., None]
        scale = jax.lax.rsqrt(1 + present * (SparseMatrix(phi, self.pattern) @ present))
        values = (phi * pair(self.pattern, present * scale, present * scale))[:, : self.edges]
        values = jnp.concatenate([values, scale[..., 0] ** 2], axis=1)
        return SparseMatrix(values.reshape(stack + values.shape[-1:]), self.pattern)
