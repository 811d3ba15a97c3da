"""Dropout, and numbers that a model holds without training them."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, UInt32

from .._arrays import Scalar, hyperparameter, to_device, traced


class Setting(eqx.Module):
    """A number that is neither trained, as a floating array would be, nor compiled in."""

    bits: UInt32[Array, " words"]

    def __init__(self, name: str, value: Any, *limits: float, positive: bool = False) -> None:
        number = hyperparameter(name, value, *limits, positive=positive)
        number = number if traced(number) else np.asarray(number)
        self.bits = to_device(number.reshape(1).view("uint32"))

    def value(self, dtype: Any) -> Scalar:
        return self.bits.view(f"float{32 * len(self.bits)}")[0].astype(dtype)


class Dropout(eqx.Module):
    """Zeroes a share `rate` of its input during the Stackelberg solver's steps, and only then."""

    rate: Setting
    key: PRNGKeyArray | None

    def __init__(self, rate: Any) -> None:
        self.rate, self.key = Setting("dropout", rate, 0, 0.99), None

    def __call__(self, h: Array, layer: int = 0) -> Array:
        """Each `layer` has its own mask, which a stack of graphs shares."""
        if self.key is None:
            return h
        rate, shape = self.rate.value(h.dtype), (1,) * (h.ndim - 2) + h.shape[-2:]
        draws = jax.random.uniform(jax.random.fold_in(self.key, layer), shape, "float32")
        return jnp.where(draws >= rate, h / (1 - rate), 0)


def optional_dropout(rate: Any) -> Dropout | None:
    """No node at all for a rate that is known to be 0, so that nothing is drawn."""
    if rate is None:
        return None
    node = Dropout(rate)
    return node if traced(rate) or rate > 0 else None


def dropped(dropout: Dropout | None, h: Array, layer: int = 0) -> Array:
    return h if dropout is None else dropout(h, layer)


def dropouts(model: Any) -> list[Dropout]:
    nodes = jax.tree.leaves(model, is_leaf=lambda node: isinstance(node, Dropout))
    return [node for node in nodes if isinstance(node, Dropout)]


def with_dropout[Tree](model: Tree, key: PRNGKeyArray) -> Tree:
    """The model with every `Dropout` in it switched on."""
    if not (found := dropouts(model)):
        return model
    keys = list(jax.random.split(key, len(found)))
    return eqx.tree_at(
        lambda model: [node.key for node in dropouts(model)], model, keys, is_leaf=_is_none
    )


def _is_none(leaf: Any) -> bool:
    return leaf is None
