"""Averaged gradient episodic memory."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import optax
from jaxtyping import PRNGKeyArray

from .._arrays import Scalar, add, divide, hyperparameter, squared_norm
from .._errors import InputError
from ..costs import Batch, Parameters
from ._base import AbstractPolicy, optional


class AGEM(AbstractPolicy):
    """Descent on today's task, less any part that would raise the replayed loss to first order.

    It needs a replay memory that keeps targets. `strength` is the share of that part removed.
    """

    rate: Scalar
    strength: Scalar
    bound: Scalar | None

    def __init__(self, rate: Any = 1.0, *, strength: Any = 1.0, bound: Any = None) -> None:
        self.rate, self.bound = hyperparameter("rate", rate), optional("bound", bound)
        self.strength = hyperparameter("strength", strength)

    def gradient(
        self, batch: Batch, parameters: Parameters, step: PRNGKeyArray | None = None
    ) -> tuple[Scalar, Parameters]:
        if len(batch.groups) != 2:
            raise InputError("AGEM needs a replay memory that keeps targets, such as Reservoir().")
        today, replayed = batch.groups
        alone = replace(today, weights=jnp.ones_like(today.weights))
        gradient = replace(batch, groups=(alone,)).gradient(parameters)[1]
        memory = replace(batch, groups=(replayed,), ridge=0 * batch.ridge, penalty=None)
        reference = memory.gradient(parameters)[1]
        conflict = jnp.minimum(optax.tree_utils.tree_vdot(gradient, reference), 0)
        removed = self.strength * divide(conflict, squared_norm(reference))
        return batch.value(parameters), add(gradient, reference, -removed)
