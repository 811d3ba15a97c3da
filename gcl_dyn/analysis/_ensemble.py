"""Many sample paths in one compiled call, and what they say about the expected value."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
import xarray
from jaxtyping import Bool

from .._arrays import take
from .._errors import InputError, SolveError, choice, number
from ..costs import Cost
from ..dynamics import Status, solve
from ..models import Model
from ..policies import Optimal
from ..processes import AbstractProcess

_SERIES = "value", "cost", "generalisation", "forgetting", "loss"
_REFINEMENTS = 4
_UNCONVERGED = "Optimal did not converge. Raise its iterations or its panels."


def ensemble(
    processes: Sequence[AbstractProcess],
    model: Model | Sequence[Model],
    cost: Cost | None = None,
    policy: Any = None,
    solver: Any = None,
    *,
    throw: bool = True,
    **options: Any,
) -> xarray.Dataset:
    """`solve` on each of the sample paths, in one compiled call. Series run along (member, t).

    The paths may differ in their topology and data, but not in their sizes or breakpoints.
    `model` is one for all, or a list with one for each. `options` go to `solve`.

    Members whose past needs a finer quadrature are solved again with one. If any still fails this
    raises, or with `throw=False` gives it NaN series, a false `successful` and a `failure` message.
    """
    paths = list(processes) if isinstance(processes, Sequence) else []
    if not paths or not all(isinstance(path, AbstractProcess) for path in paths):
        raise InputError("processes must be a list of sample paths, such as one VERG for each key.")
    for name in {"dense", "progress"} & set(options):
        raise InputError(f"{name} does not apply to an ensemble; drop it.")
    own = isinstance(model, list | tuple)
    models: Any = model if own else [None] * len(paths)
    if len(models) != len(paths):
        raise InputError(f"model lists {len(models)} models for {len(paths)} processes.")
    members = _stacked(list(zip(paths, models, strict=True)))
    options |= dict(cost=cost, policy=policy, solver=solver)
    if np.ndim(options.get("save_at", 0)):  # as an array they would be traced
        options["save_at"] = tuple(np.asarray(options["save_at"]).tolist())
    shared: Any = None if own else model
    first = None
    bounded = getattr(policy, "bound", None) is not None
    if options.get("terms") or isinstance(policy, Optimal) or bounded:
        # These can be refused for reasons that only concrete numbers show.
        first = solve(paths[0], models[0] if own else shared, **options, throw=False)

    (series, outcome, converged), (times, name) = _resolved(members, shared, options, len(paths))
    clock = paths[0].outline.clock
    good = (outcome.status == 0) & converged
    failures = np.full(len(paths), "", object)
    for i in np.flatnonzero(~good):
        failures[i] = take(outcome, i).message(clock.origin) if outcome.status[i] else _UNCONVERGED
    variables: dict[str, Any] = {
        key: (("member", "t"), np.where(good[:, None], values, np.nan))
        for key, values in series.items()
    }
    result = xarray.Dataset(
        variables | dict(successful=("member", good), failure=("member", failures.astype(str))),
        dict(member=np.arange(len(paths)), t=clock.origin + np.array(times)),
        dict(policy=name if first is None else first.name, time_unit=clock.unit),
    )
    if throw and not good.all():
        raise SolveError(f"{_failures(result)} Pass throw=False to get the others.")
    return result


def paired(first: xarray.Dataset, second: xarray.Dataset) -> xarray.Dataset:
    """`first - second`, member by member. Draw both from the same keys, so that noise cancels."""
    for axis in ("member", "t"):
        if not np.array_equal(_members(first)[axis], _members(second)[axis]):
            raise InputError(
                f"The ensembles differ along {axis}; give both the same keys and times."
            )
    names = [name for name in first if name in second and "t" in first[name].dims]
    return (
        (first[names] - second[names])
        .assign(
            successful=first.successful & second.successful,
            failure=first.failure.where(~first.successful, second.failure),
        )
        .assign_attrs(first.attrs, paired=1)
    )


def bands(members: xarray.Dataset, name: str = "value", level: float = 0.9) -> xarray.Dataset:
    """One series of an ensemble, summarised along t.

    - `mean` estimates the expected value, with the standard error `error`.
    - `mean_low` to `mean_high` is its confidence interval at `level`, by Student's t.
    - `low` to `high` holds that share of the paths.
    """
    choice("name", name, [str(key) for key in _members(members) if "t" in members[key].dims])
    tail, size = (1 - number("level", level, 0, 1, positive=True)) / 2, members.sizes["member"]
    if not members.successful.all():
        raise InputError(
            f"{_failures(members)} Leaving them out may bias the mean; to do so all the same, pass "
            "members.sel(member=members.successful)."
        )
    if size < 2:
        raise InputError(f"A band needs at least 2 members; got {size}.")
    values = members[name].transpose("member", "t").values
    mean, error = values.mean(0), values.std(0, ddof=1) / np.sqrt(size)
    reach = error * scipy.stats.t.ppf(1 - tail, size - 1)
    low, high = np.quantile(values, [tail, 1 - tail], axis=0)
    series = dict(
        mean=mean, error=error, mean_low=mean - reach, mean_high=mean + reach, low=low, high=high
    )
    return xarray.Dataset(
        {key: ("t", values) for key, values in series.items()},
        {"t": members.t},
        members.attrs | dict(series=name, level=level, members=size),
    )


def _members(members: Any) -> xarray.Dataset:
    if not isinstance(members, xarray.Dataset) or "successful" not in members:
        raise InputError(f"Expected what ensemble returns; got {type(members).__name__}.")
    return members


def _failures(members: xarray.Dataset) -> str:
    failed = members.sel(member=~members.successful)
    return (
        f"{failed.sizes['member']} of {members.sizes['member']} members failed. The first is "
        f"member {failed.member.values[0]}: {failed.failure.values[0]}"
    )


def _stacked(members: list) -> Any:
    def form(member: Any) -> Any:
        leaves, structure = jax.tree.flatten(member)
        return structure, [(a.shape, a.dtype) if eqx.is_array(a) else a for a in leaves]

    def stack(*leaves: Any) -> Any:
        if not eqx.is_array(leaves[0]):
            return leaves[0]
        keys = jnp.issubdtype(leaves[0].dtype, jax.dtypes.prng_key)
        return jnp.stack(leaves) if keys else jax.device_put(np.stack(leaves))

    first = form(members[0])
    for i in (i for i, member in enumerate(members) if form(member) != first):
        raise InputError(
            f"Member {i} differs from member 0 in its kind, its sizes or its breakpoints, so the "
            "two cannot share a compilation. Vary only the key and numeric arguments."
        )
    return jax.tree.map(stack, *members)


def _resolved(members: Any, model: Any, options: dict, size: int) -> tuple:
    """Solve all members, and then again, with twice the panels, those that need them."""
    (*found, panels), labels = _solve_all(members, model, options, np.ones(size, bool))
    found, panels = jax.tree.map(np.array, found), take(jax.device_get(panels), 0)
    for _ in range(_REFINEMENTS):
        coarse = found[1].status == Status.UNRESOLVED
        if not coarse.any():
            break
        panels = panels.bisect(np.ones(len(panels.starts), bool))
        fresh = _solve_all(members, model, options | dict(quadrature=panels), coarse)[0][:-1]
        for old, new in zip(jax.tree.leaves(found), jax.tree.leaves(fresh), strict=True):
            old[coarse] = np.asarray(new)[coarse]
    return found, labels


@eqx.filter_jit
def _solve_all(
    members: Any, model: Model | None, options: dict, wanted: Bool[np.ndarray, " members"]
) -> tuple:
    arrays, skeleton = eqx.partition(members, eqx.is_array)
    shapes, labels = eqx.filter_eval_shape(_solve_one, take(members, 0), model, options)

    def visit(row: tuple) -> Any:
        return jax.lax.cond(
            row[1],
            lambda: _solve_one(eqx.combine(row[0], skeleton), model, options)[0],
            lambda: jax.tree.map(jnp.zeros_like, shapes),
        )

    # In a loop each member takes only its own steps, which wins unless there are lanes to fill.
    if jax.default_backend() == "cpu":
        return jax.lax.map(visit, (arrays, wanted)), labels
    return jax.vmap(visit)((arrays, wanted)), labels


@eqx.filter_jit
def _solve_one(member: tuple, model: Model | None, options: dict) -> tuple:
    solution = solve(member[0], member[1] if model is None else model, **options, throw=False)
    series = {name: getattr(solution, name) for name in _SERIES} | solution.terms
    series |= {f"{split}_score": score for split, score in solution.scores.items()}
    converged = jnp.asarray(True if solution.converged is None else solution.converged)
    arrays = series, solution.outcome, converged, solution.course.problem.timeline.panels
    return arrays, (tuple(solution.t.tolist()), solution.name)
