"""What a policy is."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from .._arrays import Scalar, divide, hyperparameter, squared_norm
from ..costs import Batch, Parameters, Vector

_SHELL = 0.95  # the flow starts to turn along the bound at this fraction of it


class AbstractPolicy(eqx.Module):
    """`dw/dt = -rate * gradient`, kept within `|w| <= bound` if there is one.

    A subclass implements `gradient`, and then works under every solver.
    """

    rate: eqx.AbstractVar[Scalar]
    bound: eqx.AbstractVar[Scalar | None]

    @abc.abstractmethod
    def gradient(
        self, batch: Batch, parameters: Parameters, step: PRNGKeyArray | None = None
    ) -> tuple[Scalar, Parameters]:
        """J, and the direction to descend. A discrete solver gives a fresh key for each `step`."""

    @property
    def smooth(self) -> bool:
        """Whether the direction is continuous in the weights, as a flow needs."""
        return True

    def velocity(self, weights: Vector, gradient: Vector) -> Vector:
        velocity = -self.rate * gradient
        if self.bound is None:
            return velocity
        # Remove the outward part gradually, so that the field stays continuous.
        square = weights @ weights
        depth = jnp.maximum(square / self.bound**2 - _SHELL**2, 0) / (1 - _SHELL**2)
        return velocity - depth * divide(jnp.maximum(velocity @ weights, 0), square) * weights

    def project(self, parameters: Parameters) -> Parameters:
        if self.bound is None:
            return parameters
        shrink = self.bound * jax.lax.rsqrt(jnp.maximum(squared_norm(parameters), self.bound**2))
        return jax.tree.map(lambda leaf: shrink * leaf, parameters)


def optional(name: str, value: Any) -> Scalar | None:
    return None if value is None else hyperparameter(name, value, positive=True)
