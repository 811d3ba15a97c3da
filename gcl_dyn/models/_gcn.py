"""The graph convolutional network."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import to_device
from .._errors import InputError, choice, count, flag
from ..graphs import Hop
from ._base import AbstractConvolution
from ._layers import ACTIVATIONS, initial_weights


class GCN(AbstractConvolution):
    """Layers `Â h W + b`, with an activation between them. Flat weights: each W, then each b.

    The default activation is smooth, since `"relu"` makes a flow's field discontinuous.
    """

    weights: tuple[Float[Array, "inputs outputs"], ...]
    biases: tuple[Float[Array, " outputs"], ...]
    activation: str = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        activation: str = "tanh",
        bias: bool = True,
        init: str = "glorot",
        key: PRNGKeyArray | None = None,
    ) -> None:
        if not isinstance(hidden, list | tuple):
            raise InputError(f"hidden must be a list of widths, such as [32]; got {hidden!r}.")
        widths = [*(count("hidden", width) for width in hidden), count("outputs", outputs)]
        self.activation = choice("activation", activation, ACTIVATIONS)
        self.biases = tuple(to_device(np.zeros(w)) for w in widths) if flag("bias", bias) else ()
        self.weights = initial_weights([count("features", features), *widths], init, key)

    @property
    def first_layer(self) -> Float[Array, "features width"]:
        return self.weights[0]

    @property
    def leading_hops(self) -> int:
        return 1

    @property
    def depth(self) -> int:
        return len(self.weights)

    @property
    def linear(self) -> bool:
        return self.depth == 1

    @property
    def smooth(self) -> bool:
        return self.linear or self.activation != "relu"

    def finish(self, z: Array, hops: Sequence[Hop]) -> Array:
        for layer, weight in enumerate(self.weights):
            if layer > 0:
                z = _convolve(hops[layer - 1], ACTIVATIONS[self.activation](z), weight)
            if self.biases:
                z = z + self.biases[layer].reshape((1,) * (z.ndim - 1) + (-1,))
        return z


def _convolve(hop: Hop, h: Array, weight: Array) -> Array:
    """`Â h W`, in the order with less arithmetic. A pruned hop has fewer rows than columns."""
    (rows, columns), (inputs, outputs) = hop.pattern.shape, weight.shape
    entries = len(hop.pattern.rows)
    if entries * inputs + rows * weight.size < columns * weight.size + entries * outputs:
        return (hop @ h) @ weight
    return hop @ (h @ weight)
