"""The graph attention network."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import linear
from .._errors import InputError, count
from ..graphs import Hop, SparseMatrix
from ._layers import AbstractLayers, zeros
from ._messages import products


class GAT(AbstractLayers):
    """Layers that average `z = h W` by attention (Veličković et al., 2018).

    An edge from s to r, of weight a, counts in proportion to `a exp(f(p·z_r + q·z_s))`, and so does
    a self-loop of weight 1. With `"relu"`, f is the leaky ReLU of slope 0.2; otherwise it is the
    smooth `0.2 u + 0.8 softplus(u)`. Each hidden width is split among the `heads`, and the output
    layer has one. `attention` holds each layer's p and q, which start at 0.
    """

    attention: tuple[Float[Array, "2 outputs"], ...]
    heads: int = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        heads: int = 4,
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        options: Any = dict(activation=activation, bias=bias, init=init, dropout=dropout, key=key)
        super().__init__(features, hidden, outputs, **options)
        self.heads = count("heads", heads)
        if any(width % heads for width in hidden):
            raise InputError(
                f"heads must divide each hidden width; got heads={heads} and hidden={hidden!r}."
            )
        self.attention = zeros((2, width) for width in (*hidden, outputs))

    @property
    def smooth(self) -> bool:
        return self.activation != "relu"

    def _mix(self, layer: int, z: Array, hops: Sequence[Hop]) -> Array:
        hop, heads = hops[layer], self.heads if layer < self.depth - 1 else 1
        if hop.isolated:
            return hop.own(z)

        def by_head(h: Array) -> Float[Array, "stack heads vertices width"]:
            return h.reshape(*h.shape[:2], heads, -1).swapaxes(1, 2)

        # Sums within heads, and their derivatives, are much faster as products with this.
        member = np.eye(heads, dtype=z.dtype).repeat(z.shape[-1] // heads, 0)
        p, q = self.attention[layer][..., None] * member[None]
        receiving, sending = (linear(*both).swapaxes(1, 2) for both in ((hop.own(z), p), (z, q)))
        scores = products(  # their sum at each entry, as <(receiving, 1), (1, sending)>
            hop.pattern,
            jnp.stack([receiving, jnp.ones_like(receiving)], -1),
            jnp.stack([jnp.ones_like(sending), sending], -1),
        )
        ramp = jax.nn.softplus if self.smooth else jax.nn.relu
        shares = SparseMatrix(_unnormalised(hop, 0.2 * scores + 0.8 * ramp(scores)), hop.pattern)
        sums = jax.lax.collapse((shares @ by_head(z)).swapaxes(1, 2), 2)
        totals = (shares @ jnp.ones((1, 1, z.shape[1], 1), z.dtype))[..., 0].swapaxes(1, 2)
        return sums * ((1 / totals) @ member.T)


def _unnormalised(hop: Hop, scores: Float[Array, "stack heads entries"]) -> Array:
    """`a exp(score)`, scaled so that the largest in each row is 1."""
    weights, rows = jnp.where(hop.loops[None], 1, hop.weights)[:, None], hop.pattern.rows
    logits = jax.lax.stop_gradient(scores) + jnp.log(jax.lax.stop_gradient(weights))
    largest = jax.ops.segment_max(logits.T, rows, hop.pattern.shape[0])[rows].T
    # The weight stays outside the exponential, to keep its derivative at 0. Only the score of an
    # edge with next to no weight can reach the limit, which keeps `0 * inf` away.
    limit = float(np.log(np.finfo(scores.dtype).max)) / 2
    for_each_head = jnp.ones((scores.shape[1], 1), scores.dtype) @ weights
    return for_each_head * jnp.exp(jnp.minimum(scores - largest, limit))
