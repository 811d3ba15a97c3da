"""L* in closed form, for a linear model with the squared loss: `J = w'A(t)w/2 - b(t)'w + c(t)`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._arrays import Scalar, cast, divide
from ..costs import Cost, Problem, Timeline, Vector
from ..policies import Optimal
from ..processes import Index
from ._integrator import Integrator, Outcome, Status
from ._schedule import Schedule, Segment
from ._term import State
from ._trajectory import AbstractTrajectory, Flow

Matrix = Float[Array, "inputs inputs"]
Slopes = Float[Array, "inputs outputs"]


class Quadratic(eqx.Module):
    """A and b for the loss at each quadrature node. Every output shares one A."""

    grams: Float[Array, "nodes inputs inputs"]
    moments: Float[Array, "nodes inputs outputs"]
    timeline: Timeline
    cost: Cost

    @staticmethod
    def of(problem: Problem, cost: Cost) -> Quadratic:
        model: Any = problem.model
        history = replace(problem.history, chunk_size=len(problem.history.times))
        stack = history.chunk(model, 0)
        design = history.layout.design(model, stack)
        if len(problem.initial) > model.first_layer.size:
            design = jnp.pad(design, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        weighted = (stack.share[..., None] * design).swapaxes(1, 2)
        grams, moments = (
            jnp.broadcast_to(product, (len(history.times), *product.shape[1:]))
            for product in (weighted @ design, weighted @ stack.y)
        )
        return Quadratic(grams, moments, problem.timeline, cost)

    def at(self, t: Scalar, piece: Index) -> tuple[Matrix, Slopes]:
        return self.combine(self.timeline.weights(self.cost, t, piece))

    def combine(self, weights: Array) -> tuple[Matrix, Slopes]:
        gram, moment = (jnp.tensordot(weights.ravel(), a, 1) for a in (self.grams, self.moments))
        return gram + self.cost.ridge * jnp.eye(len(gram), dtype=gram.dtype), moment

    def limit_at(self, t: Scalar, piece: Index) -> tuple[Matrix, Slopes]:
        """`at`, except where J is 0 at t0: its minimiser then tends to that of the first loss."""
        weights = self.timeline.weights(self.cost, t, piece)
        empty = (weights == 0).all() & (self.cost.ridge == 0)
        return self.combine(jnp.where(empty, self.timeline.panels.at(t, piece), weights))

    def minimiser(self, piece: Index, t: Scalar) -> Vector:
        return jax.scipy.linalg.solve(
            *self.limit_at(t.astype(self.grams.dtype), piece), assume_a="pos"
        ).ravel()

    def singular(self, piece: Index, t: Scalar) -> Array:
        """Whether rounding alone could move the minimiser by a percent."""
        matrix, least = self.limit_at(t, piece)[0], 100 * np.finfo(t.dtype).eps

        def by_spectrum() -> Array:
            scale = divide(1, jnp.sqrt(jnp.abs(jnp.diag(matrix))))  # features' units do not matter
            spectrum = jnp.linalg.eigvalsh(matrix * jnp.outer(scale, scale))
            return spectrum[0] <= least * spectrum[-1]

        return jax.lax.cond(self.cost.ridge > least * jnp.trace(matrix), lambda: False, by_spectrum)


class Minimisers(AbstractTrajectory):
    """The minimiser of J at each time."""

    cuts: tuple[float, ...] = eqx.field(static=True)
    quadratic: Quadratic

    def segment(self, index: Any) -> Callable[[Scalar], Vector]:
        return eqx.Partial(Quadratic.minimiser, self.quadratic, index)


def exact(
    problem: Problem,
    cost: Cost,
    policy: Optimal,
    integrator: Integrator,
    saves: np.ndarray,
    dense_steps: int | None,
) -> tuple[AbstractTrajectory, Outcome]:
    schedule = Schedule.of(problem.process)
    if policy.priced:
        return _regulate(
            problem, cost, policy, integrator, schedule.segments(saves[:0])[0], dense_steps
        )
    times = np.union1d(saves, np.linspace(schedule.times[:-1], schedule.times[1:], 5).ravel())
    return _minimise(problem, cost, schedule.pieces[schedule.holding(times)], times)


@eqx.filter_jit
def _minimise(problem: Problem, cost: Cost, pieces: Any, times: Any) -> tuple[Minimisers, Outcome]:
    quadratic, times = Quadratic.of(problem, cost), times.astype(problem.dtype)
    singular = jax.lax.map(lambda at: quadratic.singular(*at), (pieces, times))
    outcome = Outcome.of(singular, Status.SINGULAR, times).first()
    return Minimisers(problem.process.outline.breakpoints, quadratic), outcome


@eqx.filter_jit
def _regulate(
    problem: Problem,
    cost: Cost,
    policy: Optimal,
    integrator: Integrator,
    segments: Segment,
    steps: int | None,
) -> tuple[Flow, Outcome]:
    """`L* = w'Pw/2 - q'w + r`: solve the Riccati equation back from T, then the weights forward."""
    quadratic, effort = Quadratic.of(problem, cost), policy.effort
    segments, kinks = cast(segments, problem.dtype), cost.kinks(problem.process.breakpoints)

    def riccati(t: Any, y: tuple[Matrix, Slopes], piece: Index) -> tuple[Matrix, Slopes]:
        (curvature, slopes), (gram, moment) = y, quadratic.at(t, piece)
        return curvature @ curvature / effort - gram, curvature @ slopes / effort - moment

    def feedback(t: Any, y: State, args: tuple[Any, Index]) -> State:
        curvature, slopes = args[0].evaluate(jnp.clip(t, args[0].t1, args[0].t0))
        velocity = (slopes - curvature @ y.weights.reshape(slopes.shape)).ravel() / effort
        return State(jnp.where(args[1] >= policy.first, velocity, 0), y.spent)

    def cross(field: Any, y: Any, ends: tuple[Scalar, Scalar], args: Any) -> tuple[Any, Any]:
        result = integrator.adapt(
            diffrax.ODETerm(field), *ends, y, args, kinks=kinks, dense_steps=steps
        )
        return result.end, (result.interpolation, result.outcome)

    zeros = jnp.zeros_like(quadratic.grams[0]), jnp.zeros_like(quadratic.moments[0])
    _, (values, backward) = jax.lax.scan(
        lambda y, s: cross(riccati, y, (s.end, s.start), s.piece), zeros, segments, reverse=True
    )
    _, (weights, forward) = jax.lax.scan(
        lambda y, x: cross(feedback, y, (x[0].start, x[0].end), (x[1], x[0].piece)),
        State(problem.initial, jnp.zeros((), problem.dtype)),
        (segments, values),
    )
    return Flow(problem.process.outline.breakpoints, weights), backward.first().then(
        forward.first()
    )
