"""Perceptrons that propagate without weights, before or after their layers."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
from jaxtyping import Array, PRNGKeyArray

from .._errors import count
from ..graphs import Hop
from ._dropout import Setting
from ._layers import AbstractLayers


class MLP(AbstractLayers):
    """A perceptron on `Â^hops x`. With `hops=0` it ignores the edges."""

    hops: int = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        hops: int = 2,
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        options: Any = dict(activation=activation, bias=bias, init=init, dropout=dropout, key=key)
        super().__init__(features, hidden, outputs, **options)
        self.hops = count("hops", hops, 0)

    @property
    def leading_hops(self) -> int:
        return self.hops

    @property
    def depth(self) -> int:
        return self.hops

    @property
    def linear(self) -> bool:
        return len(self.weights) == 1


class APPNP(AbstractLayers):
    """A perceptron's outputs h, then `steps` times `z = (1 - alpha) Â z + alpha h` from `z = h`.

    Gasteiger, Bojchevski and Günnemann (2019).
    """

    alpha: Setting
    steps: int = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        alpha: Any = 0.1,
        steps: int = 10,
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        options: Any = dict(activation=activation, bias=bias, init=init, dropout=dropout, key=key)
        super().__init__(features, hidden, outputs, **options)
        self.alpha, self.steps = Setting("alpha", alpha, 0, 1), count("steps", steps)

    @property
    def depth(self) -> int:
        return self.steps

    def finish(self, z: Array, hops: Sequence[Hop]) -> Array:
        z = start = super().finish(z, ())
        alpha = self.alpha.value(z.dtype)
        for hop in hops:
            start = hop.own(start)
            z = (1 - alpha) * (hop @ z) + alpha * start
        return z
