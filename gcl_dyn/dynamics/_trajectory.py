"""Weights as a function of time."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from .._arrays import Scalar, check_time, keep_within, take
from .._errors import increasing
from ..costs import Vector
from ._integrator import PRECISION


class AbstractTrajectory(eqx.Module):
    """Flat weights over time, smooth between its `cuts`. Call it with a time."""

    cuts: eqx.AbstractVar[tuple[float, ...]]

    @abc.abstractmethod
    def segment(self, index: Any) -> Callable[[Scalar], Vector]:
        """The weights between two neighbouring cuts, smooth up to both. It is a pytree."""

    @property
    def continuous(self) -> bool:
        """Whether the weights are known never to jump."""
        return False

    def around(self, t: Scalar, side: str = "right") -> Callable[[Scalar], Vector]:
        inner = np.array(self.cuts[1:-1], t.dtype)
        return self.segment((t >= inner if side == "right" else t > inner).sum())

    def __call__(self, t: Any) -> Vector:
        check_time("t", t, self.cuts)
        t = jnp.asarray(t, float)
        with jax.default_matmul_precision(PRECISION):
            return self.around(t)(t)


class Held(AbstractTrajectory):
    """The Stackelberg solver's: `initial` at the start, and `weights[k]` on step k's (a, b]."""

    cuts: tuple[float, ...] = eqx.field(static=True)
    initial: Vector
    weights: Float[Array, "steps parameters"]

    def segment(self, index: Any) -> Callable[[Scalar], Vector]:
        return eqx.Partial(_constant, self.weights[index])

    def __call__(self, t: Any) -> Vector:
        check_time("t", t, self.cuts)
        t = jnp.asarray(t, float) if not isinstance(t, jax.Array) else t
        return jnp.where(t > self.cuts[0], self.around(t, "left")(t), self.initial)


class Flow(AbstractTrajectory):
    """A solver's own dense output, one interpolation for each segment."""

    cuts: tuple[float, ...] = eqx.field(static=True)
    interpolations: Any

    @property
    def continuous(self) -> bool:
        return True

    def segment(self, index: Any) -> Callable[[Scalar], Vector]:
        return eqx.Partial(_interpolate, take(self.interpolations, index))


class Trajectory(AbstractTrajectory):
    """The user's own `function` from time to flat weights, or to a model.

    `breakpoints` lists the first time, every time at which it jumps or has a kink, and the last.
    """

    function: Callable[[Scalar], Any]
    cuts: tuple[float, ...] = eqx.field(static=True)

    def __init__(self, function: Callable[[Scalar], Any], breakpoints: Any) -> None:
        self.function = function
        self.cuts = tuple(increasing("breakpoints", breakpoints, 2).tolist())

    def segment(self, index: Any) -> Callable[[Scalar], Vector]:
        cuts = jnp.asarray(self.cuts)
        return eqx.Partial(_call_inside, self.function, cuts[index], cuts[index + 1])


def with_velocity(weights: Callable[[Scalar], Vector], t: Scalar) -> tuple[Vector, Vector]:
    return jax.jvp(weights, (t,), (jnp.ones_like(t),))


def _constant(weights: Vector, t: Scalar) -> Vector:
    return weights


def _interpolate(interpolation: Any, t: Scalar) -> Vector:
    t = keep_within(t.astype(interpolation.t0.dtype), interpolation.t0, interpolation.t1)
    return interpolation.evaluate(t).weights


def _call_inside(
    function: Callable[[Scalar], Any], start: Scalar, end: Scalar, t: Scalar
) -> Vector:
    inside = keep_within(t, start, end, strictly=True)
    return ravel_pytree(eqx.filter(function(inside), eqx.is_inexact_array))[0]
