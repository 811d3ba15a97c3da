"""What is kept of each of many solves, and its labels."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import xarray
from jaxtyping import Array, Bool

from .. import metrics
from .._arrays import take
from ..costs import Quadrature
from ..dynamics import Solution
from ..processes import Clock
from ._tasks import task_scores

_SERIES = "value", "cost", "generalisation", "forgetting", "loss"
_UNLABELLED = "No target ever has a training label: check y, train and present."


class Wanted(NamedTuple):
    weights: bool
    performance: tuple[str, ...]


class Extract(eqx.Module):
    """The arrays of one solve or, with a leading axis, of several."""

    variables: dict[str, Any]
    outcome: Any
    converged: Bool[Any, "*members"]
    labelled: Bool[Array, "*members"]
    panels: Quadrature
    task_axes: tuple[tuple[str, tuple[str, ...]], ...] = eqx.field(static=True)
    t: tuple[float, ...] = eqx.field(static=True)
    clock: Clock = eqx.field(static=True)
    policy: str = eqx.field(static=True)
    metric: str = eqx.field(static=True)


def extract(solution: Solution, wanted: Wanted) -> Extract:
    process, best = solution.recipe.process, solution.course.optimum
    variables = {name: getattr(solution, name) for name in _SERIES} | solution.terms
    variables |= {f"{split}_score": score for split, score in solution.scores.items()}
    if wanted.weights:
        variables["weights"] = solution.weights
    tasks = task_scores(solution, wanted.performance)
    variables |= {name: values for name, (_, values) in tasks.items()}
    timeline = solution.course.problem.timeline
    return Extract(
        variables,
        solution.outcome,
        jnp.asarray(True if best is None else best.converged),
        timeline.labelled.any(),
        timeline.panels,
        tuple((name, axes) for name, (axes, _) in tasks.items()),
        tuple(solution.t.tolist()),
        process.outline.clock,
        "Optimal" if best is not None and best.convex else solution.name,
        solution.metric,
    )


def dataset(found: Extract, members: np.ndarray) -> xarray.Dataset:
    """Stacked extracts, with the summaries of their scores."""
    failures = np.array([_failure(take(found, i)) for i in range(len(members))])
    good, times = failures == "", np.array(found.t)
    variables: dict[str, Any] = {}
    for name, values in found.variables.items():
        values = np.where(np.expand_dims(good, tuple(range(1, values.ndim))), values, np.nan)
        axes = dict(found.task_axes).get(name, ("t", "parameter")[: values.ndim - 1])
        if name.endswith("final_performance"):
            each = [metrics.average_performance(row[None]) for row in values]
            variables[name.replace("final", "average")] = "member", each
        elif "after_task" in axes:
            for average in (metrics.average_performance, metrics.average_forgetting):
                each = [average(matrix) for matrix in values]
                variables[name.removesuffix("performance") + average.__name__] = "member", each
        elif name.endswith("_score"):
            variables[f"final_{name}"] = "member", values[:, -1]
            variables[f"mean_{name}"] = "member", metrics.time_mean(values, times)
        variables[name] = ("member", *axes), values

    bound = np.where(found.converged, "", " (upper bound)" * (found.policy == "Optimal"))
    flags = dict(successful=good, failure=failures, converged=found.converged)
    flags |= dict(learner=np.char.add(found.policy, bound), metric=np.full(len(good), found.metric))
    result = xarray.Dataset(
        variables | {name: ("member", values) for name, values in flags.items()},
        dict(member=members, t=found.clock.origin + times),
        dict(time_unit=found.clock.unit, time_origin=found.clock.origin),
    )
    # Numbered, so that members of different sizes can be joined.
    return result.assign_coords(
        {a: np.arange(n) for a, n in result.sizes.items() if a not in result}
    )


def _failure(one: Extract) -> str:
    if not one.labelled:
        return _UNLABELLED
    return one.outcome.message(one.clock.origin) if one.outcome.status else ""
