"""Solving an experiment: every seed, and the policies that it is compared with."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import xarray
from tqdm.auto import tqdm

from .. import dynamics
from .._errors import SolveError
from ._build import build, build_policy, precision, read
from ._kinds import Table
from ._timing import timed


def solve(experiment: Table, *, progress: bool = False, data: Any = None) -> xarray.Dataset:
    """What `result.nc` holds. `data` is what `process.path` holds, if it has been read already."""
    seconds, seeds, members = dict(compile=0.0, run=0.0), experiment["seeds"], []
    with precision(experiment):
        data = read(experiment) if data is None else data
        for i in tqdm(range(seeds), "seeds", leave=False, disable=not progress or seeds == 1):
            try:
                members.append(_member(experiment, i, data, seconds, progress))
            except SolveError as error:
                where = f"With seed {experiment['seed'] + i}: " if seeds > 1 else ""
                raise SolveError(f"{where}{error}") from None
    result = members[0] if seeds == 1 else _stack(members, experiment["seed"])
    result.attrs |= {f"seconds_{name}": value for name, value in seconds.items()}
    return result.assign_attrs(experiment=json.dumps(experiment))


def _member(
    experiment: Table, member: int, data: Any, seconds: dict[str, float], progress: bool
) -> xarray.Dataset:
    arguments, output = build(experiment, member, data), experiment["output"]
    seed, others = experiment["seed"] + member, output["compare"]

    def best(table: Table) -> dynamics.Solution:
        shared = {
            k: arguments[k] for k in ("process", "model", "save_at", "max_steps", "quadrature")
        }
        if experiment["solver"]["kind"] != "stackelberg":
            shared |= dict(rtol=arguments["rtol"], atol=arguments["atol"])
        with precision(experiment):
            cost = arguments.get("evaluation", arguments["cost"])
            return dynamics.solve(cost=cost, policy=build_policy(table, seed), **shared)

    def learner(table: Table) -> dynamics.Solution:
        """Solved in the same shapes as the main policy, whose compiled code it can then use."""
        if table["kind"] == "descent" and experiment["policy"]["kind"] == "game":
            game: Any = arguments["policy"]  # with zero radii it is the same flow
            idle = dict(kind="game", radius=0.0, moves=list(game.moves))
            table = experiment["policy"] | table | idle
        alike: Table = dict(save_at=solution.t, terms=False, dense=bool(output["terms"]))
        alike["policy"] = build_policy(table, seed)
        return dynamics.solve(**arguments | alike, progress=progress)

    with ThreadPoolExecutor(1) as pool:
        # L* shares no compiled code with a learner, so the two compile side by side.
        optima = [pool.submit(best, t) if t["kind"] == "optimal" else None for t in others]
        with timed(seconds):
            solution = jax.block_until_ready(dynamics.solve(**arguments, progress=progress))
        result = _dataset(solution, output)
        compared = [
            learner(table) if optimum is None else optimum.result()
            for table, optimum in zip(others, optima, strict=True)
        ]
    return _with_others(result, experiment, compared) if others else result


def _dataset(solution: dynamics.Solution, output: Table) -> xarray.Dataset:
    more: dict[str, Any] = dynamics.shifts(solution) if output["shifts"] else {}
    if output["remainder"] and solution.terms:
        from ..analysis import remainder  # few runs need it, and every run would wait for it

        more["remainder"] = remainder(solution)
    result = solution.to_xarray(**more)
    tasks = solution.recipe.process.outline.disjoint and "test" in solution.scores
    if tasks and "performance" not in result:  # too many tasks for the default
        result["performance"] = ("after_task", "task"), solution.performance()
    return result.assign_attrs(notes=" ".join(solution.notes)) if solution.notes else result


def _with_others(
    result: xarray.Dataset, experiment: Table, solutions: list[dynamics.Solution]
) -> xarray.Dataset:
    """Add `compared_value`. It has times of its own, since solvers save at different ones."""
    tables, values, names = experiment["output"]["compare"], [], []
    for table, solution in zip(tables, solutions, strict=True):
        times = solution.recipe.process.outline.clock.origin + solution.t
        values.append(xarray.DataArray(np.asarray(solution.value), [("compared_t", times)]))
        name = solution.name
        name = name.replace("Game", "Descent") if table["kind"] == "descent" else name
        rivals = [t for t in (experiment["policy"], *tables) if t["kind"] == table["kind"]]
        unlike = [k for k, v in table.items() if any(rival[k] != v for rival in rivals)]
        unlike += ["effort"] if table.get("effort") and "effort" not in unlike else []
        names.append(", ".join([name, *(f"{key} = {table[key]}" for key in unlike)]))
    compared = xarray.concat(values, "compared", join="outer").assign_coords(compared=names)
    return result.assign(compared_value=compared)


def _stack(members: list[xarray.Dataset], first: int) -> xarray.Dataset:
    # A value is L* only if every member's is; the name of a bound is the longer one.
    policy = max((member.attrs["policy"] for member in members), key=len)
    if "compared" in members[0].coords:
        names = [
            max(each, key=len) for each in zip(*(m.compared.values for m in members), strict=True)
        ]
        members = [member.assign_coords(compared=names) for member in members]
    series = [member.drop_vars("breakpoints") for member in members]
    result = xarray.concat(series, "seed", data_vars="all", join="outer")
    result = result.assign(breakpoints=members[0].breakpoints).assign_attrs(policy=policy)
    if "converged" in result.attrs:
        result.attrs["converged"] = min(member.attrs["converged"] for member in members)
    return result.assign_coords(seed=first + np.arange(len(members)))
