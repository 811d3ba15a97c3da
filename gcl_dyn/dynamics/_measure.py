"""From a course to the series of a solution, with the checks that only hindsight allows."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._arrays import take
from ..costs import Cost, Problem
from ._advance import Record
from ._course import Course, Recipe
from ._integrator import Integrator, Outcome, Status
from ._observe import observe
from ._refine import excess, piece_totals

_BLOW_UP = 1e3


class Measured(NamedTuple):
    """`excess` is each piece's quadrature error in tolerances, worst at the `probes`."""

    series: dict[str, Any]
    outcome: Outcome
    excess: Float[Array, " pieces"]
    probes: Float[Array, "pieces parameters"]


def measure(recipe: Recipe, course: Course, saves: np.ndarray) -> Measured:
    """Observe the save times and, for the checks, the start and the end of every kept segment."""
    schedule, (row, _) = course.schedule, course.index
    at_end = saves == schedule.times[row + 1]
    ends = np.setdiff1d(course.kept, row[at_end])
    times = np.concatenate([saves, schedule.times[ends + 1], schedule.times[:1]])
    segments = np.concatenate([row, ends, [0]])
    closing = np.concatenate([at_end, np.ones(len(ends), bool), [False]])
    nodes = course.cost.memory != "none" or recipe.integrator.discrete
    nodes |= course.optimum is not None and not recipe.process.outline.hold
    nodes |= (
        recipe.cost.memory != "none" and recipe.replay is None and not recipe.process.outline.hold
    )
    record = Record(course.record.end, course.record.saved, course.record.steps)
    rows = np.searchsorted(course.kept, row), np.searchsorted(course.kept, ends)
    where = times, schedule.pieces[segments], closing, rows, course.index
    return _measure(
        course.problem,
        course.cost,
        recipe.integrator,
        record,
        course.outcome,
        where,
        nodes,
        recipe.metric,
    )


@eqx.filter_jit
def _measure(
    problem: Problem,
    cost: Cost,
    integrator: Integrator,
    record: Record,
    outcome: Outcome,
    where: tuple,
    nodes: bool,
    metric: str,
) -> Measured:
    times, pieces, closing, (rows, ends), index = where
    times, saves = times.astype(problem.dtype), len(rows)
    weights = record.saved.weights[rows, index[1]], record.end.weights[ends], problem.initial[None]
    weights = jnp.concatenate(weights)
    seen = jax.lax.map(
        lambda at: observe(problem, cost, *at, nodes=nodes, metric=metric), (times, pieces, weights)
    )

    # Summing backwards keeps the small values near T accurate.
    to_go = jnp.cumsum(record.end.spent[::-1])[::-1]
    later = jnp.append(to_go[1:], 0)[index[0]]
    rest = record.end.spent[index[0]] - record.saved.spent[index]
    value = jnp.where(closing[:saves], later, later + rest)

    def earliest(failed: Array, status: Status) -> Outcome:
        return Outcome.of(failed.any(), status, jnp.where(failed, times, times.max()).min())

    if integrator.fixed:  # an adaptive solver would have run out of steps instead
        blown = closing & (seen.loss > _BLOW_UP * (seen.blank.max() + seen.loss[-1]))
        diverged = earliest(blown, Status.DIVERGED)
        outcome = jax.tree.map(
            lambda a, b: jnp.where(diverged.time < outcome.time, a, b),
            diverged.then(outcome),
            outcome.then(diverged),
        )
    outcome = outcome.then(earliest(~jnp.isfinite(seen.cost), Status.NOT_FINITE))

    panels = problem.timeline.panels
    errors = jnp.nan_to_num(
        excess(problem, integrator, panels, seen.error, seen.level), nan=0, posinf=0
    )
    errors = jnp.where(
        (outcome.status == 0) | (times < outcome.time)[:, None] | (times == times[-1])[:, None],
        errors,
        0,
    )
    totals = jax.vmap(lambda errors: piece_totals(problem.process, panels, errors))(errors)
    worst = panels.starts[jnp.argmax(errors.max(0) * panels.lengths)]
    outcome = outcome.then(Outcome.of((totals > 1).any(), Status.UNRESOLVED, worst))

    names = "cost", "generalisation", "forgetting", "loss", "scores"
    series = take(
        {name: getattr(seen, name) for name in names} | dict(weights=weights), slice(saves)
    )
    # Nothing of a failed solve may pass for a result.
    series = jax.tree.map(
        lambda a: jnp.where(outcome.status == 0, a, jnp.nan), series | dict(value=value)
    )
    return Measured(series, outcome, totals.max(0), weights[totals.argmax(0)])
