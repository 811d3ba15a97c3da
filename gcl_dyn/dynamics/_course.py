"""Getting the weights and the cost spent on each segment, for any kind of policy."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import cast
from ..costs import Cost, Problem, Quadrature, Reservoir
from ..models import Model
from ..policies import AbstractPolicy, Optimal
from ..processes import AbstractProcess
from ._advance import Method, Record
from ._integrator import Integrator, Outcome
from ._optimal import Optimum, optimum
from ._schedule import Schedule, Segment
from ._term import GCLTerm, State
from ._trajectory import AbstractTrajectory, Flow, Held
from ._value import ValueTerm


class Recipe(eqx.Module):
    """The checked arguments of a solve."""

    process: AbstractProcess
    model: Model
    cost: Cost
    policy: AbstractPolicy | Optimal | AbstractTrajectory
    evaluation: Cost | None
    replay: Reservoir | None
    integrator: Integrator
    schedule: Schedule = eqx.field(static=True)

    @property
    def side(self) -> str:
        """Which side of a cut a saved time shows."""
        return "left" if self.integrator.discrete or isinstance(self.policy, Held) else "right"

    @property
    def flows(self) -> bool:
        """Whether the weights follow a vector field, and so react to a displacement."""
        return isinstance(self.policy, AbstractPolicy) and not self.integrator.discrete


class Course(eqx.Module):
    """One pass over the segments. `trajectory` is missing for a flow that was not kept densely."""

    term: GCLTerm | ValueTerm
    schedule: Schedule = eqx.field(static=True)
    record: Record
    index: tuple[Any, Any]
    outcome: Outcome
    trajectory: AbstractTrajectory | None
    optimum: Optimum | None = None

    @property
    def problem(self) -> Problem:
        return self.term.problem

    @property
    def cost(self) -> Cost:
        """The evaluation cost."""
        return self.term.costs[-1]


def run(
    recipe: Recipe,
    quadrature: Quadrature,
    saves: np.ndarray,
    dense_steps: int | None,
    progress: bool = False,
    best: Optimum | None = None,
) -> Course:
    process, model, policy, schedule = recipe.process, recipe.model, recipe.policy, recipe.schedule
    if isinstance(policy, AbstractPolicy):
        options = dict(
            evaluation=recipe.evaluation, quadrature=quadrature, replayed=bool(recipe.replay)
        )
        term = GCLTerm(process, model, recipe.cost, policy, **options)  # pyright: ignore
        segments, index = schedule.segments(saves, recipe.side)
        method = Method(
            term, recipe.integrator, recipe.replay, dense_steps if recipe.flows else None
        )
        learner, record = method.run(segments, progress)
        trajectory = None
        if not recipe.flows:
            trajectory = Held(schedule.cuts, term.problem.initial, record.end.weights)
        elif dense_steps is not None:
            trajectory = Flow(schedule.cuts, record.interpolation)
        return Course(term, schedule, record, index, learner.outcome, trajectory)

    problem = Problem.of(process, model, (recipe.cost,), quadrature)
    cost, effort = cast(recipe.cost, problem.dtype), 0.0
    if isinstance(policy, Optimal):
        optimal = cast(policy, problem.dtype)
        best = best or optimum(problem, cost, optimal, recipe.integrator, saves, dense_steps)
        policy, effort = best.trajectory, optimal.effort if optimal.priced else 0.0
    term = ValueTerm(problem, model, cost, policy, effort=effort)
    return along(term, recipe.integrator, saves, recipe.side, best)


def along(
    term: ValueTerm,
    integrator: Integrator,
    saves: np.ndarray,
    side: str,
    best: Optimum | None = None,
) -> Course:
    """Integrate the running cost along a given trajectory."""
    schedule = Schedule.of(term.problem.process, term.trajectory.cuts)
    segments, index = schedule.segments(saves, side)
    record, outcome = _along(
        term,
        integrator.explicit() if integrator.fixed else integrator,
        segments,
        None if best is None else best.outcome,
    )
    return Course(term, schedule, record, index, outcome, term.trajectory, best)


@eqx.filter_jit
def _along(
    term: ValueTerm, integrator: Integrator, segments: Segment, earlier: Outcome | None
) -> tuple[Record, Outcome]:
    def integrate(segment: Segment) -> tuple[Record, Outcome]:
        piece, start, end, saves = cast(segment, term.problem.dtype)
        weights = term.trajectory.around((start + end) / 2)
        context = replace(term.problem.context(piece), weights=weights)

        zero = jnp.zeros_like(start)
        result = integrator.adapt(term, start, end, zero, context, saves=saves, kinks=term.kinks)
        read = term.trajectory if isinstance(term.trajectory, Held) else weights
        along = jax.lax.map(lambda t: read(t), jnp.append(saves, end))
        states = State(along[-1], -result.end), State(along[:-1], -result.saved)
        return Record(*states, result.steps), result.outcome

    record, outcomes = jax.lax.map(integrate, segments)
    return record, outcomes.first() if earlier is None else earlier.then(outcomes.first())
