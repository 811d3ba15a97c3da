"""The graph isomorphism network."""

from collections.abc import Sequence
from typing import Any

from jaxtyping import Array, Float, PRNGKeyArray

from ..graphs import Hop
from ._layers import AbstractLayers, hidden_widths, zeros
from ._messages import neighbour_sum


class GIN(AbstractLayers):
    """Layers `MLP((1 + epsilon) h + A h)`, with `epsilon` learned from 0 (Xu et al., 2019).

    Each MLP has two matrices, and between them its layer's width, or in the output layer the last
    hidden width. Without hidden layers there is one matrix.
    """

    epsilon: Float[Array, " depth"]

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
        widths = hidden_widths(hidden)
        inner = [width for width in widths for _ in range(2)] + widths[-1:]
        options: Any = dict(activation=activation, bias=bias, init=init, dropout=dropout, key=key)
        super().__init__(features, inner, outputs, **options)
        (self.epsilon,) = zeros([self.depth])

    @property
    def depth(self) -> int:
        return (len(self.weights) + 1) // 2

    def _mix(self, layer: int, z: Array, hops: Sequence[Hop]) -> Array:
        if layer % 2:
            return z
        hop = hops[layer // 2]
        return (1 + self.epsilon[layer // 2]) * hop.own(z) + neighbour_sum(hop, z)
