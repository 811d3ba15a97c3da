"""How far a policy's value lies above L*."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
import xarray
from jaxtyping import Float

from .._archive import to_host
from .._errors import InputError
from ..dynamics import PRECISION, Solution, ValueTerm, along
from ..policies import Optimal
from ._checks import successful
from ._leaps import leaps


def regret(solution: Solution, optimal: Solution) -> xarray.Dataset:
    """A policy against the Optimal one, at the policy's save times.

    - `value`: the policy's cost to go, with the price that `optimal` puts on effort.
    - `optimal`: L*, along its own trajectory.
    - `regret`: their difference. Its first entry is the policy's regret. Where effort has a price,
      a later one may be negative, since the two then start from different weights.
    - `accrued`: the part of the regret that has been paid by each time.

    The attribute `exact` is 0 if L* is only an upper bound; the regret is then a lower bound.
    """
    policy = successful("optimal", optimal).recipe.policy
    if not isinstance(policy, Optimal) or policy.first != 0:
        raise InputError(f"optimal must be solved with policy=Optimal(); got {optimal.name}.")
    _check_comparable(successful("solution", solution), optimal)
    if policy.priced:
        _check_effort(solution, optimal)
    times, clock = np.asarray(solution.t), solution.recipe.process.outline.clock
    from_start = np.union1d(times, solution.recipe.process.t0)
    value, best = (_value(one, float(policy.effort), from_start) for one in (solution, optimal))
    gap = value - best
    series = dict(value=value, optimal=best, regret=gap, accrued=gap[0] - gap)
    attributes = dict(policy=solution.name, effort=float(policy.effort), time_unit=clock.unit)
    return xarray.Dataset(
        {name: ("t", values[-len(times) :]) for name, values in series.items()},
        {"t": clock.origin + times},
        attributes | dict(total=float(gap[0]), exact=int(optimal.name == "Optimal")),
    )


def _value(solution: Solution, effort: float, times: np.ndarray) -> Float[np.ndarray, " t"]:
    """The cost to go at this price of effort, integrated anew unless the solution has it."""
    if effort == float(getattr(solution.recipe.policy, "effort", 0)):
        saved = np.isin(solution.t, times)
        if saved.sum() == len(times):
            return np.asarray(solution.value)[saved]
    problem = solution.course.problem
    with jax.default_matmul_precision(PRECISION):
        cost, trajectory = solution.course.cost, solution.trajectory
        term = ValueTerm(problem, problem.model, cost, trajectory, effort=effort)
        course = along(term, solution.recipe.integrator, times, "right")
    course.outcome.check(problem.process.outline.clock.origin)
    record: Any = jax.device_get(course.record)
    to_go = np.cumsum(record.end.spent[::-1])[::-1]
    value = to_go[course.index[0]] - record.saved.spent[course.index]
    return np.where(times < problem.process.t1, value, 0)


def _check_comparable(solution: Solution, optimal: Solution) -> None:
    both = solution, optimal
    if not eqx.tree_equal(*(to_host(one.recipe.process) for one in both)):
        raise InputError("solution and optimal follow different processes; solve both on one.")
    if not eqx.tree_equal(*(eqx.filter_eval_shape(lambda m: m, one.recipe.model) for one in both)):
        raise InputError("solution and optimal have different models; solve both with one.")
    mine, theirs = (_settings(one) for one in both)
    for name in (name for name in mine if mine[name] != theirs[name]):
        raise InputError(
            f"solution is judged with {name} = {mine[name]}, but optimal with {theirs[name]}. "
            "Give optimal's cost to the policy's solve as evaluation."
        )


def _settings(solution: Solution) -> dict[str, Any]:
    """Those of the evaluation cost that have an effect."""
    cost, problem = solution.course.cost, solution.course.problem
    return dict(
        loss=problem.loss(cost, problem.seen).kind,
        memory=cost.memory,
        timescale=float(cost.timescale) if cost.memory in ("exponential", "window") else None,
        current=float(cost.current),
        ridge=float(cost.ridge),
    )


def _check_effort(solution: Solution, optimal: Solution) -> None:
    process, start = solution.recipe.process, np.asarray(optimal.course.problem.initial)
    first = solution.course.problem.initial
    if not solution.recipe.flows:
        trajectory = solution.trajectory
        cuts = np.array([t for t in trajectory.cuts if process.t0 <= t < process.t1])
        for t in leaps(trajectory, cuts):
            raise InputError(
                f"The weights jump at t = {process.outline.clock.origin + t:g}, which would take "
                "infinite effort. Compare them with Optimal(effort=0)."
            )
        first = trajectory(process.t0)
    if not np.allclose(first, start, rtol=1e-5, atol=1e-5 * np.abs(start).max() + 1e-12):
        raise InputError(
            "solution and optimal start from different weights, which matters when effort has a "
            "price. Solve both from one model."
        )
