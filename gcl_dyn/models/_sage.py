"""GraphSAGE."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..graphs import Hop
from ._layers import AbstractLayers, initial_weights
from ._messages import averaged, neighbour_sum


class GraphSAGE(AbstractLayers):
    """Layers `h W + mean(h) V + b`, over all neighbours (Hamilton, Ying and Leskovec, 2017).

    The mean is weighted by the edges. Below a total weight d of 1 it divides by `d + (1 - d)³`
    rather than d, so that it goes smoothly to 0 as a vertex loses its edges.
    """

    neighbours: tuple[Float[Array, "inputs outputs"], ...]

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        options: Any = dict(activation=activation, bias=bias, init=init, dropout=dropout, key=key)
        super().__init__(features, hidden, outputs, **options)
        self.neighbours = initial_weights((w.shape for w in self.weights), init, key, "neighbours")

    def _matrix(self, layer: int) -> Array:
        return jnp.concatenate([self.weights[layer], self.neighbours[layer]], axis=1)

    def _mix(self, layer: int, z: Array, hops: Sequence[Hop]) -> Array:
        hop, (kept, sent) = hops[layer], jnp.split(z, 2, axis=-1)
        return hop.own(kept) + averaged(hop, neighbour_sum(hop, sent))
