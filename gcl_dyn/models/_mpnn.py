"""Message passing with edge features."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import linear
from .._errors import choice, count
from ..graphs import Hop
from ._layers import ACTIVATIONS, AbstractLayers, initial_weights
from ._messages import averaged, edge_columns, neighbour_sum


class MPNN(AbstractLayers):
    """Layers `h W + m U + b`, where m gathers the messages `activation(h_s P + e E + c)`.

    e is the features of the edge from s, which `edge_features=0` ignores. `aggregate` is the
    `"sum"` of the messages weighted by the edges, or their `"mean"` as in `GraphSAGE`.
    Each c is the last row of its E.
    """

    senders: tuple[Float[Array, "inputs message"], ...]
    edges: tuple[Float[Array, "edge_inputs message"], ...]
    updates: tuple[Float[Array, "message outputs"], ...]
    edge_features: int = eqx.field(static=True)
    aggregate: str = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        edge_features: int = 0,
        message_width: int = 32,
        aggregate: str = "mean",
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        options: Any = dict(activation=activation, bias=bias, init=init, dropout=dropout, key=key)
        super().__init__(features, hidden, outputs, **options)
        self.edge_features = count("edge_features", edge_features, 0)
        self.aggregate = choice("aggregate", aggregate, ("mean", "sum"))
        width, shapes = count("message_width", message_width), []
        for inputs, units in (weight.shape for weight in self.weights):
            shapes += [(inputs, width), (self.edge_features + int(bias), width), (width, units)]
        drawn = initial_weights(shapes, init, key, "messages")
        self.senders, self.edges, self.updates = drawn[0::3], drawn[1::3], drawn[2::3]

    @property
    def smooth(self) -> bool:
        return self.activation != "relu"

    def _matrix(self, layer: int) -> Array:
        return jnp.concatenate([self.weights[layer], self.senders[layer]], axis=1)

    def _mix(self, layer: int, z: Array, hops: Sequence[Hop]) -> Array:
        hop, (kept, sent) = hops[layer], jnp.split(z, [self.weights[layer].shape[1]], axis=-1)
        if hop.isolated:
            return hop.own(kept)
        update = linear(self._gathered(hop, sent, self.edges[layer]), self.updates[layer])
        return hop.own(kept) + (averaged(hop, update) if self.aggregate == "mean" else update)

    def _gathered(self, hop: Hop, sent: Array, weight: Array) -> Float[Array, "stack rows message"]:
        activation, pattern = ACTIVATIONS[self.activation], hop.pattern
        sent = sent + weight[None, -1:] if self.biases else sent
        if self.edge_features == 0:  # a vertex then sends one message along all its edges
            return neighbour_sum(hop, activation(sent))
        added = edge_columns(hop.edge_x, self.edge_features) @ weight[: self.edge_features]
        messages = hop.weights[..., None] * activation(sent[:, pattern.columns] + added)
        sums = jax.ops.segment_sum(messages.swapaxes(0, 1), pattern.rows, pattern.shape[0])
        return sums.swapaxes(0, 1)
