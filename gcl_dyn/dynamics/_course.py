"""Getting the weights and the cost spent on each segment, for any kind of policy."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import cast, transformed
from ..costs import Cost, Problem, Quadrature
from ..policies import AbstractPolicy, Optimal
from ._advance import Learner, Method, Record
from ._integrator import Integrator, Outcome
from ._loop import Watch, traverse
from ._optimal import Optimum, optimum
from ._recipe import Recipe
from ._schedule import Schedule, Segment
from ._term import GCLTerm, State
from ._trajectory import AbstractTrajectory, Flow, Held
from ._value import ValueTerm

_KEPT_NUMBERS = 2**22  # weights that a long stream keeps, besides those of its save times


class Course(eqx.Module):
    """One pass over the segments, whose record has the weights of those that are `kept`.

    `trajectory` is missing if not all were, and for a flow that was not solved densely.
    """

    term: GCLTerm | ValueTerm
    schedule: Schedule = eqx.field(static=True)
    record: Record
    index: tuple[Any, Any]
    kept: tuple[int, ...] = eqx.field(static=True)
    outcome: Outcome
    trajectory: AbstractTrajectory | None
    optimum: Optimum | None = None
    learner: Learner | None = None

    @property
    def problem(self) -> Problem:
        return self.term.problem

    @property
    def whole(self) -> bool:
        return len(self.kept) == len(self.schedule)

    @property
    def cost(self) -> Cost:
        """The evaluation cost."""
        return self.term.costs[-1]


def run(
    recipe: Recipe,
    quadrature: Quadrature,
    saves: np.ndarray,
    dense_steps: int | None,
    watch: Watch | None = None,
    best: Optimum | None = None,
) -> Course:
    process, model, policy, schedule = recipe.process, recipe.model, recipe.policy, recipe.schedule
    if isinstance(policy, AbstractPolicy):
        options = dict(
            evaluation=recipe.evaluation, quadrature=quadrature, replayed=bool(recipe.replay)
        )
        term = GCLTerm(process, model, recipe.cost, policy, **options)  # pyright: ignore
        segments, index = schedule.segments(saves, recipe.side)
        dense = dense_steps if recipe.flows else None
        method = Method(term, recipe.integrator, recipe.replay, recipe.penalty, dense)
        kept = np.ones(len(schedule), bool) if dense_steps else _kept(method, schedule, index[0])
        learner, record = traverse(method, segments, kept, watch or Watch())
        trajectory = None
        if not recipe.flows and kept.all():
            trajectory = Held(schedule.cuts, term.problem.initial, record.end.weights)
        elif dense_steps is not None:
            trajectory = Flow(schedule.cuts, record.interpolation)
        numbers = tuple(np.flatnonzero(kept).tolist())
        return Course(
            term, schedule, record, index, numbers, learner.outcome, trajectory, None, learner
        )

    problem = Problem.of(process, model, (recipe.cost,), quadrature)
    cost, effort = cast(recipe.cost, problem.dtype), 0.0
    if isinstance(policy, Optimal):
        optimal = cast(policy, problem.dtype)
        best = best or optimum(problem, cost, optimal, recipe.integrator, saves, dense_steps)
        policy, effort = best.trajectory, optimal.effort if optimal.priced else 0.0
    term = ValueTerm(problem, model, cost, policy, effort=effort)
    return along(term, recipe.integrator, saves, recipe.side, best)


def _kept(method: Method, schedule: Schedule, saving: np.ndarray) -> np.ndarray:
    """All segments; or on a long stream those with a save time, and some to look for divergence."""
    problem, total = method.term.problem, len(schedule)
    room = max(_KEPT_NUMBERS // problem.initial.size, 64)
    # A smooth path needs each segment's weights to check its quadrature.
    if total <= room or not problem.process.outline.hold or transformed():
        return np.ones(total, bool)
    return np.isin(np.arange(total), [*saving, *np.linspace(0, total - 1, room, dtype=int)])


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
    kept = tuple(range(len(schedule)))
    return Course(term, schedule, record, index, kept, outcome, term.trajectory, best)


@eqx.filter_jit
def _along(
    term: ValueTerm, integrator: Integrator, segments: Segment, earlier: Outcome | None
) -> tuple[Record, Outcome]:
    def integrate(segment: Segment) -> tuple[Record, Outcome]:
        piece, start, end, saves = cast(segment, term.problem.dtype)
        weights = term.trajectory.around((start + end) / 2)
        context = replace(term.problem.context(piece), weights=weights)

        zero = jnp.zeros_like(start)
        near = term.nearby(piece, term.cost)
        result = integrator.adapt(near, start, end, zero, context, saves=saves, kinks=term.kinks)
        read = term.trajectory if isinstance(term.trajectory, Held) else weights
        along = jax.lax.map(lambda t: read(t), jnp.append(saves, end))
        states = State(along[-1], -result.end), State(along[:-1], -result.saved)
        return Record(*states, result.steps), result.outcome

    record, outcomes = jax.lax.map(integrate, segments)
    return record, outcomes.first() if earlier is None else earlier.then(outcomes.first())
