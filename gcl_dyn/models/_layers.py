"""Weights, activations and the chain of layers that the built-in models share."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import checked_key, linear, stream, to_device
from .._errors import InputError, choice, count, flag
from ..graphs import Hop
from ._base import AbstractConvolution
from ._dropout import Dropout, dropped, optional_dropout

ACTIVATIONS = {
    "tanh": jnp.tanh,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
    "sigmoid": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "identity": lambda z: z,
}


class AbstractLayers(AbstractConvolution):
    """Layers `mix(h W) + b`, with an activation and dropout between them.

    The flat weights are each W, then each b, then what a subclass adds. The number of outputs is
    only ever a whole axis of an array, so that a model can be copied into a wider one.
    """

    weights: tuple[Float[Array, "inputs outputs"], ...]
    biases: tuple[Float[Array, " outputs"], ...]
    dropout: Dropout | None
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
        dropout: Any = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        widths = [count("features", features), *hidden_widths(hidden), count("outputs", outputs)]
        self.activation = choice("activation", activation, ACTIVATIONS)
        self.biases = zeros(widths[1:]) if flag("bias", bias) else ()
        node = optional_dropout(dropout)
        self.dropout = node if hidden else None
        self.weights = initial_weights(pairwise(widths), init, key)

    @property
    def first_layer(self) -> Float[Array, "features width"]:
        return self._matrix(0)

    @property
    def leading_hops(self) -> int:
        return 0

    @property
    def depth(self) -> int:
        return len(self.weights)

    @property
    def smooth(self) -> bool:
        return len(self.weights) == 1 or self.activation != "relu"

    def finish(self, z: Array, hops: Sequence[Hop]) -> Array:
        for layer in range(len(self.weights)):
            if layer > 0:
                z = linear(self._hidden(layer, z), self._matrix(layer))
            z = self._biased(layer, self._mix(layer, z, hops))
        return z

    def _matrix(self, layer: int) -> Float[Array, "inputs width"]:
        """All that a layer multiplies its input by, side by side."""
        return self.weights[layer]

    def _mix(self, layer: int, z: Array, hops: Sequence[Hop]) -> Array:
        """A layer's output before the bias, from its input times its `_matrix`."""
        return z

    def _hidden(self, layer: int, z: Array) -> Array:
        return dropped(self.dropout, ACTIVATIONS[self.activation](z), layer)

    def _biased(self, layer: int, z: Array) -> Array:
        return z + jnp.broadcast_to(self.biases[layer], z.shape) if self.biases else z


def hidden_widths(hidden: Any) -> list[int]:
    if not isinstance(hidden, list | tuple):
        raise InputError(f"hidden must be a list of widths, such as [32]; got {hidden!r}.")
    return [count("hidden", width) for width in hidden]


def zeros(shapes: Iterable[Any]) -> tuple[Array, ...]:
    return tuple(to_device(np.zeros(shape)) for shape in shapes)


def initial_weights(
    shapes: Iterable[tuple[int, ...]], init: str, key: PRNGKeyArray | None, name: str = "weights"
) -> tuple[Float[Array, "*inputs outputs"], ...]:
    """One array of each shape, from the key's stream of that name."""
    if choice("init", init, ("glorot", "zeros")) == "zeros":
        return zeros(shapes)
    if key is None:
        raise InputError("init='glorot' needs a key.")
    return _glorot(checked_key(key), tuple(shapes), name)


@jax.jit(static_argnums=(1, 2))
def _glorot(key: PRNGKeyArray, shapes: tuple[tuple[int, ...], ...], name: str) -> tuple[Array, ...]:
    # One draw for all layers compiles once; drawing in float32 pairs the two precisions.
    ends = list(accumulate(map(math.prod, shapes)))
    draws = jax.random.uniform(stream(key, name), (ends[-1],), "float32", -1, 1).astype(float)
    return tuple(
        part.reshape(shape) * (6 / (math.prod(shape[:-1]) + shape[-1])) ** 0.5
        for part, shape in zip(jnp.split(draws, ends[:-1]), shapes, strict=True)
    )
