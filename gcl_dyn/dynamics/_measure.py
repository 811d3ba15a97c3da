"""From a course to the series of a solution, with the checks that only hindsight allows."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._arrays import Scalar, take
from ..costs import Cost, Problem
from ._advance import Record
from ._course import Course
from ._integrator import Integrator, Outcome, Status
from ._observe import Observation, observe
from ._recipe import Recipe
from ._refine import excess

_BLOW_UP = 1e3


class Measured(NamedTuple):
    """`excess` is each piece's quadrature error in tolerances, worst at the `probes`.

    A path that holds has no such error, and both are empty.
    """

    series: dict[str, Any]
    outcome: Outcome
    excess: Float[Array, " pieces"]
    probes: Float[Array, "pieces parameters"]


def measure(recipe: Recipe, course: Course, saves: np.ndarray) -> Measured:
    """Observe the save times and, for the checks, the start and the end of every kept segment."""
    schedule, (row, _) = course.schedule, course.index
    at_end = saves == schedule.times[row + 1]
    ends = np.setdiff1d(course.kept, row[at_end])
    hold = recipe.process.outline.hold
    # On a smooth path the initial weights also probe the quadrature, even if no step succeeded.
    start = schedule.times[: int(not hold or saves[0] > schedule.times[0])]
    times = np.concatenate([saves, schedule.times[ends + 1], start])
    segments = np.concatenate([row, ends, np.zeros(len(start), int)])
    closing = np.pad(np.append(at_end, np.ones(len(ends), bool)), (0, len(start)))
    learnt_from_nodes = recipe.cost.memory != "none" and recipe.replay is None
    relied = recipe.integrator.discrete or course.optimum is not None or learnt_from_nodes
    nodes = course.cost.memory != "none" or (relied and not hold)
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
    weights = jnp.concatenate(weights)[: len(times)]

    def look(at: tuple) -> tuple[Observation, _Shortfall | None]:
        seen = observe(problem, cost, *at, nodes=nodes, metric=metric)
        short = None if problem.process.outline.hold else _shortfall(problem, integrator, seen)
        return seen._replace(panels=None, error=None, level=None), short

    seen, short = jax.lax.map(look, (times, pieces, weights))

    # Summing backwards keeps the small values near T accurate.
    to_go = jnp.cumsum(record.end.spent[::-1])[::-1]
    later = jnp.append(to_go[1:], 0)[index[0]]
    rest = record.end.spent[index[0]] - record.saved.spent[index]
    value = jnp.where(closing[:saves], later, later + rest)

    def earliest(failed: Array, status: Status) -> Outcome:
        return Outcome.of(failed.any(), status, jnp.where(failed, times, times.max()).min())

    if integrator.fixed:  # an adaptive solver would have run out of steps instead
        blown = closing & (seen.loss > _BLOW_UP * (seen.blank.max() + seen.loss[times.argmin()]))
        diverged = earliest(blown, Status.DIVERGED)
        outcome = jax.tree.map(
            lambda a, b: jnp.where(diverged.time < outcome.time, a, b),
            diverged.then(outcome),
            outcome.then(diverged),
        )
    outcome = outcome.then(earliest(~jnp.isfinite(seen.cost), Status.NOT_FINITE))

    worst, probes = jnp.zeros_like(times[:0]), weights[:0]
    if short is not None:
        trusted = (outcome.status == 0) | (times < outcome.time) | (times == times[-1])
        totals = jnp.where(trusted[:, None], short.totals, 0)
        worst = jax.ops.segment_max(totals.ravel(), short.pieces.ravel(), problem.process.pieces)
        culprits = jnp.where(totals == worst[short.pieces], jnp.arange(len(times))[:, None], 0)
        probes = weights[jnp.zeros(len(worst), int).at[short.pieces].max(culprits)]
        time = short.time[totals.max(1).argmax()]
        outcome = outcome.then(Outcome.of((totals > 1).any(), Status.UNRESOLVED, time))

    names = "cost", "generalisation", "forgetting", "loss", "scores"
    series = take(
        {name: getattr(seen, name) for name in names} | dict(weights=weights), slice(saves)
    )
    # Nothing of a failed solve may pass for a result.
    series = jax.tree.map(
        lambda a: jnp.where(outcome.status == 0, a, jnp.nan), series | dict(value=value)
    )
    return Measured(series, outcome, worst, probes)


class _Shortfall(NamedTuple):
    """The mean quadrature error on some `pieces`, in tolerances, and the `time` of the worst."""

    pieces: Int[Array, " pieces"]
    totals: Float[Array, " pieces"]
    time: Scalar


def _shortfall(problem: Problem, integrator: Integrator, seen: Observation) -> _Shortfall:
    panels, last = seen.panels, problem.process.pieces - 1
    errors = excess(problem, integrator, panels, seen.error, seen.level)
    errors = jnp.nan_to_num(errors, nan=0, posinf=0) * panels.lengths
    size, first = min(len(errors), last + 1), panels.pieces[0]
    pieces = jnp.minimum(first + jnp.arange(size, dtype="int32"), last)
    lengths = jnp.asarray(np.diff(problem.process.breakpoints), errors.dtype)[pieces]
    totals = jax.ops.segment_sum(errors, panels.pieces - first, size) / lengths
    return _Shortfall(pieces, totals, panels.starts[errors.argmax()])
