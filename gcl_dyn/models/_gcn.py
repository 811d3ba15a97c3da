"""The graph convolutional network, and a deep one with residual links."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import linear
from .._errors import InputError
from ..graphs import Hop
from ._dropout import Setting, dropped
from ._layers import ACTIVATIONS, AbstractLayers, hidden_widths


class GCN(AbstractLayers):
    """Layers `Â h W + b`, with an activation between them. Flat weights: each W, then each b.

    The default activation is smooth, since `"relu"` makes a flow's field discontinuous.
    """

    @property
    def leading_hops(self) -> int:
        return 1

    @property
    def linear(self) -> bool:
        return self.depth == 1

    def finish(self, z: Array, hops: Sequence[Hop]) -> Array:
        z = self._biased(0, z)
        for layer, hop in enumerate(hops, 1):
            z = self._biased(layer, _convolve(hop, self._hidden(layer, z), self.weights[layer]))
        return z


class ResidualGCN(AbstractLayers):
    """A GCN with weight-decayed residual links (Zheng, Fu, Maciejewski and He, 2022).

    With `g_l` the activations of a GCN layer on `h_(l-1)`, `h_1 = g_1` and
    `h_l = exp(cos(h_1, g_l) - l / decay) g_l + h_max(l-2, 1)`. The output layer is plain.
    The cosine is each vertex's own, not the paper's mean over the graph, since a prediction may use
    only its neighbourhood. The `hidden` widths must be equal.
    """

    decay: Setting

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        decay: Any = 10.0,
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        if len(set(hidden_widths(hidden))) != 1:
            raise InputError(
                f"hidden must be one or more equal widths, such as [32, 32, 32]; got {hidden!r}."
            )
        self.decay = Setting("decay", decay, positive=True)
        options: Any = dict(activation=activation, bias=bias, init=init, dropout=dropout, key=key)
        super().__init__(features, hidden, outputs, **options)

    @property
    def leading_hops(self) -> int:
        return 1

    def finish(self, z: Array, hops: Sequence[Hop]) -> Array:
        def convolved(layer: int, h: Array) -> Array:
            h = dropped(self.dropout, h, layer)
            return self._biased(layer, _convolve(hops[layer - 1], h, self.weights[layer]))

        activation, decay = ACTIVATIONS[self.activation], self.decay.value(z.dtype)
        first = skipped = h = activation(self._biased(0, z))
        for layer, hop in enumerate(hops[:-1], 1):
            new, first = activation(convolved(layer, h)), hop.own(first)
            share = jnp.exp(_cosine(first, new) - (layer + 1) / decay)
            h, skipped = share * new + hop.own(skipped), hop.own(h)
        return convolved(len(hops), h)


def _convolve(hop: Hop, h: Array, weight: Array) -> Array:
    """`Â h W`, in the order with less arithmetic. A pruned hop has fewer rows than columns."""
    (rows, columns), (inputs, outputs) = hop.pattern.shape, weight.shape
    entries = len(hop.pattern.rows)
    if entries * inputs + rows * weight.size < columns * weight.size + entries * outputs:
        return linear(hop @ h, weight)
    return hop @ linear(h, weight)


def _cosine(a: Array, b: Array) -> Float[Array, "stack rows 1"]:
    """Softened, so that it has derivatives where a row is 0."""
    a, b = (h * jax.lax.rsqrt((h**2).sum(-1, keepdims=True) + 1e-4) for h in (a, b))
    return (a * b).sum(-1, keepdims=True)
