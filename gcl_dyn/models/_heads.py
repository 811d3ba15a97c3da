"""Heads, which turn an encoder's vertex embeddings into predictions for graphs or pairs."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import checked_key, divide, stream
from .._errors import InputError, choice, count, flag
from ..graphs import Hop, SparseMatrix, Topology, Wiring
from ._base import AbstractConvolution
from ._dropout import Dropout, dropped, optional_dropout
from ._layers import ACTIVATIONS, initial_weights, zeros
from ._messages import edge_columns, products
from ._mlp import MLP

_POOLS = ("mean", "sum", "max")


class AbstractHead(AbstractConvolution):
    """The encoder's outputs are a hidden layer: the head applies its activation to them."""

    encoder: AbstractConvolution
    dropout: Dropout | None
    activation: str = eqx.field(static=True)

    def __init__(self, encoder: AbstractConvolution, activation: str, dropout: Any) -> None:
        if not isinstance(encoder, AbstractConvolution) or encoder.level != "vertex":
            raise InputError(
                "encoder must be an AbstractConvolution that predicts for vertices, such as a GCN; "
                f"got {type(encoder).__name__}."
            )
        self.encoder, self.dropout = encoder, optional_dropout(dropout)
        self.activation = choice("activation", activation, ACTIVATIONS)

    @property
    def first_layer(self) -> Float[Array, "features width"]:
        return self.encoder.first_layer

    @property
    def leading_hops(self) -> int:
        return self.encoder.leading_hops

    @property
    def depth(self) -> int:
        return self.encoder.depth

    @property
    def smooth(self) -> bool | None:
        return self.activation != "relu" and self.encoder.smooth

    def finish(self, z: Array, hops: Sequence[Hop]) -> Array:
        return self.encoder.finish(z, hops)

    def _embeddings(self, h: Array, wiring: Wiring) -> Float[Array, "stack vertices width"]:
        return ACTIVATIONS[self.activation](self.encoder.readout(h, wiring))


class GraphHead(AbstractHead):
    """Pools the embeddings of each graph, weighted by presence, and applies a perceptron.

    `pool` is `"mean"`, `"sum"`, `"max"`, or a list of them to put side by side. For the maximum, a
    partly present vertex is drawn towards the mean. An empty graph pools to 0.
    """

    perceptron: MLP
    pool: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self,
        encoder: AbstractConvolution,
        outputs: int,
        *,
        pool: str | Sequence[str] = "mean",
        hidden: Sequence[int] = (),
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        super().__init__(encoder, activation, dropout)
        pools = pool if isinstance(pool, list | tuple) and pool else [pool]
        self.pool = tuple(choice("pool", name, _POOLS) for name in pools)
        key = None if key is None else stream(checked_key(key), "head")
        options: Any = dict(activation=activation, bias=bias, init=init, dropout=dropout, key=key)
        self.perceptron = MLP(len(pools) * _width(encoder), hidden, outputs, hops=0, **options)

    @property
    def level(self) -> str:
        return "graph"

    @property
    def smooth(self) -> bool | None:
        return "max" not in self.pool and super().smooth

    def readout(self, h: Array, wiring: Wiring) -> Array:
        graphs: Any = wiring.topology.targets
        h, members = self._embeddings(h, wiring), SparseMatrix(wiring.present, graphs.pattern)
        pooled = dict(sum=members @ h)
        mean = pooled["mean"] = divide(pooled["sum"], members @ jnp.ones_like(h[:1, :, :1]))
        if "max" in self.pool:
            excess = wiring.present[..., None] * (h - mean[:, graphs.owner])
            pooled["max"] = mean + jnp.zeros_like(mean).at[:, graphs.owner].max(excess)
        z = dropped(self.dropout, jnp.concatenate([pooled[name] for name in self.pool], axis=-1))
        return self.perceptron.finish(z @ self.perceptron.first_layer, ())


class EdgeHead(AbstractHead):
    """Scores the pair (s, r) as `h_s B h_r + h_s P + h_r Q + [log(1 + a), tanh(a) e] E + b`.

    a and e are the weight and features of the edge from s to r. Both terms vanish with a, so a
    candidate edge that has not yet appeared tells nothing. `edge_features=0` ignores e.
    `symmetric` uses P for Q and the symmetric part of B, for graphs that list each edge both ways.
    """

    form: Float[Array, "width width outputs"]
    ends: tuple[Float[Array, "width outputs"], ...]
    own: Float[Array, "1+edge_features outputs"]
    bias: Float[Array, " outputs"] | None

    def __init__(
        self,
        encoder: AbstractConvolution,
        outputs: int,
        *,
        edge_features: int = 0,
        symmetric: bool = False,
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        super().__init__(encoder, activation, dropout)
        width, outputs = _width(encoder), count("outputs", outputs)
        shapes = [(width, width, outputs), (1 + count("edge_features", edge_features, 0), outputs)]
        shapes += [(width, outputs)] * (1 if flag("symmetric", symmetric) else 2)
        drawn = initial_weights(shapes, init, key, "head")
        self.form, self.own, self.ends = drawn[0], drawn[1], drawn[2:]
        self.bias = zeros([outputs])[0] if flag("bias", bias) else None

    @property
    def level(self) -> str:
        return "edge"

    @property
    def symmetric(self) -> bool:
        return len(self.ends) == 1

    def readout(self, h: Array, wiring: Wiring) -> Array:
        pairs: Any = wiring.topology.targets
        h = dropped(self.dropout, self._embeddings(h, wiring))
        form = (self.form + self.form.swapaxes(0, 1)) / 2 if self.symmetric else self.form
        # Every product with weights is per vertex or per edge; a pair costs one inner product.
        sent = jnp.einsum("svi,ijo->sovj", h, form) + self.ends[-1].T[None, :, None]
        scores = products(pairs.pattern, h[:, None], sent).swapaxes(1, 2)
        weights = wiring.weights[..., None]
        edge_x = edge_columns(wiring.edge_x, len(self.own) - 1)
        own = jnp.log1p(weights) * self.own[None, :1] + jnp.tanh(weights) * (edge_x @ self.own[1:])
        scores = scores + (h @ self.ends[0])[:, pairs.senders] + pairs.along(own)
        return scores if self.bias is None else scores + self.bias[None, None]


def _width(encoder: AbstractConvolution) -> int:
    """How many outputs the encoder gives a lone vertex."""

    def lone(encoder: AbstractConvolution) -> Array:
        z, none = encoder.first_layer[None, :1], np.zeros(0, "int32")
        phi, present = z[:, 0, :0], z[:, 0, :1]
        wiring = Wiring.of(Topology(none, none, 1), phi, z[:, :0, :0], present)
        hops = wiring.hops(encoder.depth)[encoder.leading_hops :]
        return encoder.readout(encoder.finish(z, hops), wiring)

    return eqx.filter_eval_shape(lone, encoder).shape[-1]
