"""Many solves at once: those of one structure share a compilation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
import xarray
from jax.sharding import Mesh
from tqdm.auto import tqdm

from .._arrays import take
from .._errors import InputError, choice, count, flag
from ..costs import Cost, Problem
from ..dynamics import GCLTerm, Status, solve, why_no_terms
from ..policies import Optimal
from ._extract import Extract, Wanted, dataset, extract
from ._lanes import Form, Lanes
from ._tasks import HELD_OUT

Arguments = dict[str, Any]

_SHARED = "process", "quadrature"  # what depends on these alone is then computed once
_REFINEMENTS = 4


def solve_many(
    members: Sequence[Mapping[str, Any]],
    *,
    weights: bool = False,
    performance: Sequence[str] = (),
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
    vectorise: bool | None = None,
    earlier: Sequence[xarray.Dataset] = (),
    save: Callable[[xarray.Dataset], None] | None = None,
    progress: bool = False,
) -> xarray.Dataset:
    """`solve(**member)` for each member, as one data set along `member`.

    Members that differ only in the values of arrays share a compilation. One that fails has NaN
    series, a false `successful` and a `failure` message.

    - `weights`: keep them too. `performance`: the held-out splits to score tasks on.
    - `chunk`: how many members run at a time. It is lowered until they fit in memory.
    - `devices`: those to share the members among; by default all, on every host. Each host must
      then make the same call, and each gets the whole result.
    - `vectorise`: `vmap` over a device's members, or else loop. By default only a CPU loops, since
      each member then takes only its own steps.
    - `save` is called with each finished chunk. Pass those as `earlier` to solve only the rest.
    """
    checked = [_checked(member) for member in members]
    if not checked:
        raise InputError("members is empty; give the arguments of solve for each member.")
    splits = tuple(choice("performance", split, HELD_OUT) for split in performance)
    wanted = Wanted(flag("weights", weights), splits)
    devices = jax.devices() if devices is None else devices
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise InputError(f"devices must list some of jax.devices(); got {devices!r}.")
    lanes = partial(
        Lanes,
        _solver(wanted),
        shared=_SHARED,
        mesh=Mesh(np.array(devices), ("members",)),
        vectorise=devices[0].platform != "cpu"
        if vectorise is None
        else flag("vectorise", vectorise),
        width=None if chunk is None else count("chunk", chunk),
    )
    groups: dict[Form, list[int]] = {}
    for i, member in enumerate(checked):
        groups.setdefault(Form.of(member), []).append(i)

    for numbers in groups.values():  # a mistake in the last group should not wait for the others
        if len(groups) > 1 or checked[numbers[0]].get("terms"):
            _check_group({i: checked[i] for i in numbers})

    parts, done = list(earlier), [i for part in earlier for i in part.member.values]
    bar = dict(total=len(checked), initial=len(done), unit="member", disable=not progress)
    with tqdm(desc="solving", leave=False, **bar) as shown:  # pyright: ignore
        for numbers in map(np.array, groups.values()):
            group, left = [checked[i] for i in numbers], np.flatnonzero(~np.isin(numbers, done))
            for rows, found in _chunks(group, left, wanted, lanes):
                parts.append(dataset(found, numbers[rows]))
                if save is not None:
                    save(parts[-1])
                shown.update(len(rows))
    return _joined(parts)


def _joined(parts: Sequence[xarray.Dataset]) -> xarray.Dataset:
    """Members may differ in their times and sizes; what one lacks is NaN."""
    whole = xarray.concat(parts, "member", "all", join="outer", combine_attrs="drop_conflicts")
    return whole.sortby("member")


def _checked(member: Any) -> Arguments:
    if not isinstance(member, Mapping) or not {"process", "model"} <= member.keys():
        raise InputError(
            "A member must be a dictionary of solve's arguments, with a process and a model; got "
            f"{list(member) if isinstance(member, Mapping) else type(member).__name__}."
        )
    for name in {"dense", "progress", "checkpoint", "throw"} & member.keys():
        raise InputError(f"{name} does not apply to one of many solves; drop it.")
    flag("terms", member.get("terms", False))  # members of one form cannot each decide
    if getattr(member.get("policy"), "bound", None) is not None:
        # A trace would not see initial weights that lie outside the bound.
        GCLTerm(member["process"], member["model"], member.get("cost"), member["policy"])
    if isinstance(member.get("policy"), Optimal) and getattr(member.get("cost"), "ridge", 1) == 0:
        jax.eval_shape(lambda: solve(**member, throw=False).value)  # nor a singular cost
    # Save times and tolerances are read on the host, so they must not be traced.
    return {name: a.tolist() if eqx.is_array(a) else a for name, a in member.items()}


def _check_group(group: dict[int, Arguments]) -> None:
    """Trace one member. Terms can be refused for reasons that only each process's numbers show."""
    i, first = next(iter(group.items()))
    try:
        recipe = eqx.filter_eval_shape(lambda member: solve(**member, throw=False).recipe, first)
        processes = {id(member["process"]): i for i, member in reversed(group.items())}
        for i in sorted(processes.values()) if first.get("terms") else ():
            cost = group[i].get("evaluation") or group[i].get("cost") or Cost()
            problem = Problem.of(group[i]["process"], group[i]["model"], (cost,))
            if reason := why_no_terms(problem, cost, recipe):
                raise InputError(f"There are no terms here: {reason}.")
    except InputError as error:
        raise InputError(f"Member {i}: {error}") from None


@cache
def _solver(wanted: Wanted) -> Callable[[Arguments], Extract]:
    return eqx.filter_jit(partial(_alone, wanted))


def _alone(wanted: Wanted, member: Arguments) -> Extract:
    return extract(solve(**member, throw=False), wanted)


def _chunks(
    group: list[Arguments], left: np.ndarray, wanted: Wanted, lanes: Callable[..., Lanes]
) -> Iterator[tuple[np.ndarray, Extract]]:
    """The members that are `left`. A trace cannot refine, so what needs that is solved again."""
    if len(left) == 0:
        return
    levels = [lanes(group)]
    for start in range(0, len(left), levels[0].width):
        rows = left[start : start + levels[0].width]
        found = levels[0](rows)
        for level in range(1, _REFINEMENTS + 1):
            coarse = np.flatnonzero(found.outcome.status == Status.UNRESOLVED)
            if len(coarse) == 0:
                break
            if level == len(levels):
                panels = take(found.panels, 0)
                for _ in range(level):
                    panels = panels.bisect(np.ones(len(panels.starts), bool))
                levels.append(lanes([member | dict(quadrature=panels) for member in group]))
            _replace(found, coarse, levels[level](rows[coarse]))
        # Outside a trace, `solve` refines only where it is needed, and so gets further.
        for i in np.flatnonzero((found.outcome.status == Status.UNRESOLVED) | ~found.converged):
            _replace(found, i, _alone(wanted, group[rows[i]]))
        yield rows, found


def _replace(found: Extract, where: Any, fresh: Extract) -> None:
    for name, values in found.variables.items():
        values[where] = fresh.variables.get(name, np.nan)  # a solve that failed has no terms
    old, new = (jax.tree.leaves((d.outcome, d.converged)) for d in (found, fresh))
    for target, source in zip(old, new, strict=True):
        target[where] = source
