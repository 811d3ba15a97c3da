"""Many sample paths through one compilation, and what they say about the expected value."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import xarray

from .. import metrics
from .._errors import InputError, SolveError, choice, number
from ..costs import Cost
from ..models import Model
from ..processes import AbstractProcess
from ._lanes import Form
from ._many import solve_many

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
    """`solve` on each of the sample paths, with one compilation. Series run along (member, t).

    The paths may differ in their topology and data, but not in their sizes or breakpoints.
    `model` is one for all, or a list with one for each. `options` go to `solve`.

    Members whose past needs a finer quadrature are solved again with one. If any still fails this
    raises, or with `throw=False` gives it NaN series, a false `successful` and a `failure` message.
    """
    paths = list(processes) if isinstance(processes, Sequence) else []
    if not paths or not all(isinstance(path, AbstractProcess) for path in paths):
        raise InputError("processes must be a list of sample paths, such as one VERG for each key.")
    models: Any = model if isinstance(model, list | tuple) else [model] * len(paths)
    if len(models) != len(paths):
        raise InputError(f"model lists {len(models)} models for {len(paths)} processes.")
    options |= dict(cost=cost, policy=policy, solver=solver)
    members = [dict(process=p, model=m) for p, m in zip(paths, models, strict=True)]
    first = Form.of(members[0])
    for i in (i for i, member in enumerate(members) if Form.of(member) != first):
        raise InputError(
            f"Member {i} differs from member 0 in its kind, its sizes or its breakpoints, so the "
            "two cannot share a compilation. Vary only the key and numeric arguments."
        )

    found = solve_many([member | options for member in members], devices=jax.local_devices())
    good = found.successful & found.converged
    result = (
        found[[name for name in found if "t" in found[name].dims]]
        .where(good)
        .assign(
            successful=good, failure=found.failure.where(good | ~found.successful, _UNCONVERGED)
        )
        .assign_attrs(policy=min(map(str, found.learner.values), key=len))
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
    reach = np.apply_along_axis(metrics.interval, 0, values, level)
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
