"""Simple graph convolution."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import to_device
from .._errors import count, flag
from ..graphs import Hop
from ._base import AbstractConvolution
from ._layers import initial_weights


class SGC(AbstractConvolution):
    """`Â^hops x W + b`. Its flat weights are W in row-major order, then b."""

    weight: Float[Array, "features outputs"]
    bias: Float[Array, " outputs"] | None
    hops: int = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        outputs: int,
        hops: int = 2,
        *,
        bias: bool = True,
        init: str = "glorot",
        key: PRNGKeyArray | None = None,
    ) -> None:
        shape = count("features", features), count("outputs", outputs)
        self.hops = count("hops", hops, 0)
        self.bias = to_device(np.zeros(outputs)) if flag("bias", bias) else None
        (self.weight,) = initial_weights([shape], init, key)

    @property
    def first_layer(self) -> Float[Array, "features outputs"]:
        return self.weight

    @property
    def leading_hops(self) -> int:
        return self.hops

    @property
    def depth(self) -> int:
        return self.hops

    @property
    def linear(self) -> bool:
        return True

    def finish(self, z: Array, hops: Sequence[Hop]) -> Array:
        return z if self.bias is None else z + self.bias.reshape((1,) * (z.ndim - 1) + (-1,))
