"""The value function's ODE along a given trajectory."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from .._arrays import Scalar, cast, hyperparameter, traced
from .._errors import InputError
from ..costs import Context, Cost, Problem, Quadrature, Vector
from ..models import Model
from ..processes import AbstractProcess
from ._costates import CostateTerm
from ._term import AbstractTaskTerm
from ._trajectory import AbstractTrajectory, Trajectory, with_velocity


class ValueTerm(AbstractTaskTerm):
    """`dL/dt = -J(t, w(t)) - effort/2 * |dw/dt|²` along given weights. Solve it back from T.

    `trajectory` is a solution's `trajectory`, a `Trajectory`, or any function from time to flat
    weights or to a model that is smooth on the process's pieces.
    """

    problem: Problem
    cost: Cost
    trajectory: AbstractTrajectory
    effort: Scalar | None

    def __init__(
        self,
        process: AbstractProcess | Problem,
        model: Model,
        cost: Cost,
        trajectory: Callable[[Scalar], Any],
        *,
        effort: Any = 0.0,
        quadrature: Quadrature | None = None,
    ) -> None:
        if not isinstance(process, Problem):
            process = Problem.of(process, model, (cost,), quadrature)
        self.problem = process
        self.trajectory = _as_trajectory(trajectory, self.problem)
        price = hyperparameter("effort", effort)
        price = price if traced(effort) or np.asarray(effort) > 0 else None
        self.cost, self.effort = cast((cost, price), self.problem.dtype)

    @property
    def costs(self) -> tuple[Cost, ...]:
        return (self.cost,)

    @property
    def jumps(self) -> np.ndarray:
        return np.union1d(super().jumps, self.trajectory.cuts[1:-1])

    def terminal_state(self) -> Scalar:
        return jnp.zeros((), self.problem.dtype)

    def with_costates(self) -> CostateTerm:
        """A term that carries the costates too, for weights that do not react."""
        return CostateTerm.of(
            self.problem, self.cost, trajectory=self.trajectory, effort=self.effort
        )

    def vf(self, t: Any, y: Scalar, args: Any) -> Scalar:
        t, context = self.locate(t, args)
        weights = self.trajectory.around(t) if context.weights is None else context.weights
        return _rate(self.problem, self.cost, self.effort, t, context, weights)


@eqx.filter_jit
def _rate(
    problem: Problem,
    cost: Cost,
    effort: Scalar | None,
    t: Scalar,
    context: Context,
    weights: Callable[[Scalar], Vector],
) -> Scalar:
    now, velocity = with_velocity(weights, t)
    running = problem.batch(cost, t, context).value(problem.parameters(now))
    return -running if effort is None else -running - effort / 2 * (velocity @ velocity)


def _as_trajectory(trajectory: Any, problem: Problem) -> AbstractTrajectory:
    process = problem.process
    if not callable(trajectory):
        raise InputError(f"trajectory must be a function of time; got {type(trajectory).__name__}.")
    if not isinstance(trajectory, AbstractTrajectory):
        trajectory = Trajectory(trajectory, process.breakpoints)
    first, last = trajectory.cuts[0], trajectory.cuts[-1]
    if first > process.t0 or last < process.t1:
        raise InputError(
            f"The trajectory runs from {first:g} to {last:g}, but the process from "
            f"{process.t0:g} to {process.t1:g}."
        )
    shape = eqx.filter_eval_shape(trajectory, np.asarray(process.t0)).shape
    if shape != problem.initial.shape:
        raise InputError(
            f"The trajectory has {shape[0]} weights, but the model {len(problem.initial)}."
        )
    return trajectory
