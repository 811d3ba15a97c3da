"""Solving an experiment: every seed, and the policies that it is compared with."""

import gc
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray
from tqdm.auto import tqdm

from .. import analysis, dynamics
from .._archive import ArchiveError
from .._errors import SolveError
from .._files import write
from ..processes import Links
from ._build import build, build_policy, shapes_of
from ._compared import with_compared
from ._data import read
from ._keys import Table
from ._resolve import precision
from ._store import packed, unpacked
from ._timing import timed


def solve(experiment: Table, *, progress: bool = False, data: Any = None) -> xarray.Dataset:
    """What `result.nc` holds. `data` is what `process.path` holds, if it has been read already."""
    return solve_seeds(experiment, data, progress, None)


def solve_seeds(
    experiment: Table, data: Any, progress: bool, checkpoint: Path | None
) -> xarray.Dataset:
    """`checkpoint` is a folder to save to and resume from, which must be this experiment's own."""
    seeds, members = experiment["seeds"], []
    data = read(experiment) if data is None else data
    with precision(experiment):
        for i in tqdm(range(seeds), "seeds", leave=False, disable=not progress or seeds == 1):
            try:
                members.append(_kept_member(experiment, i, data, progress, checkpoint))
            except SolveError as error:
                where = f"With seed {experiment['seed'] + i}: " if seeds > 1 else ""
                raise SolveError(f"{where}{error}") from None
            if i < seeds - 1:
                gc.collect(1)  # few objects can hold large arrays, so the collector comes too late
    result = members[0] if seeds == 1 else _stack(members, experiment["seed"])
    totals = {k: sum(m.attrs[k] for m in members) for k in ("seconds_compile", "seconds_run")}
    shapes = json.dumps([member.attrs["shapes"] for member in members])
    return result.assign_attrs(totals, shapes=shapes, experiment=json.dumps(experiment))


def _kept_member(
    experiment: Table, member: int, data: Any, progress: bool, checkpoint: Path | None
) -> xarray.Dataset:
    """A finished seed's result takes the place of its checkpoints, and is not solved again."""
    if checkpoint is None:
        return _member(experiment, member, data, progress, None)
    folder = checkpoint / f"seed-{experiment['seed'] + member}"
    file = folder.with_suffix(".npz")
    if file.exists():
        try:
            return unpacked(file)
        except ArchiveError as error:
            raise ArchiveError(f"{error} Delete it, and that seed is solved again.") from None
    result = _member(experiment, member, data, progress, folder)
    if member < experiment["seeds"] - 1:  # the last goes straight into the run's own files
        write(checkpoint, {file.name: packed(result)})
        shutil.rmtree(folder, ignore_errors=True)
    return result


def _member(
    experiment: Table, member: int, data: Any, progress: bool, folder: Path | None
) -> xarray.Dataset:
    arguments, output = build(experiment, member, data), experiment["output"]
    seed, others = experiment["seed"] + member, output["compare"]
    seconds, flow = dict(compile=0.0, run=0.0), experiment["solver"]["kind"] != "stackelberg"

    def watched(name: str, table: Table) -> dict[str, Any]:
        """L*, and a flow along one piece, are found whole, so there is no part to save."""
        one_step = arguments["process"].pieces == 1 and arguments["steps"] is None
        whole = table["kind"] == "optimal" or (flow and one_step)
        return dict(progress=progress, checkpoint=None if whole or not folder else folder / name)

    def best(table: Table) -> dynamics.Solution:
        shared = {
            k: arguments[k] for k in ("process", "model", "save_at", "max_steps", "quadrature")
        }
        if flow:
            shared |= dict(rtol=arguments["rtol"], atol=arguments["atol"])
        with precision(experiment):
            cost = arguments.get("evaluation", arguments["cost"])
            return dynamics.solve(cost=cost, policy=build_policy(table, seed), **shared)

    def learner(number: int, table: Table) -> dynamics.Solution:
        """Solved in the same shapes as the main policy, whose compiled code it can then use."""
        if table["kind"] == "descent" and experiment["policy"]["kind"] == "game":
            game: Any = arguments["policy"]  # with zero radii it is the same flow
            idle = dict(kind="game", radius=0.0, moves=list(game.moves))
            table = experiment["policy"] | table | idle
        alike: Table = dict(save_at=solution.t, terms=False, dense=bool(output["terms"]))
        alike["policy"] = build_policy(table, seed)
        return dynamics.solve(**arguments | alike, **watched(f"compared-{number}", table))

    with ThreadPoolExecutor(1) as pool:
        # L* shares no compiled code with a learner, so the two compile side by side.
        optima = [pool.submit(best, t) if t["kind"] == "optimal" else None for t in others]
        with timed(seconds):
            solution = dynamics.solve(**arguments, **watched("main", experiment["policy"]))
            jax.block_until_ready(solution)
        result = _dataset(solution, output)
        compared = [
            learner(i, others[i]) if optimum is None else optimum.result()
            for i, optimum in enumerate(optima)
        ]
    result.attrs |= {f"seconds_{name}": value for name, value in seconds.items()}
    result.attrs["shapes"] = shapes_of(arguments["process"])
    return with_compared(result, experiment, compared) if others else result


def _dataset(solution: dynamics.Solution, output: Table) -> xarray.Dataset:
    more: dict[str, Any] = dynamics.shifts(solution) if output["shifts"] else {}
    if output["remainder"] and solution.terms:
        more["remainder"] = analysis.remainder(solution)
    result = solution.to_xarray(**more)
    if solution.recipe.process.outline.classes:
        course = solution.course
        seen = np.asarray(course.problem.seen)[course.schedule.pieces[course.index[0]]]
        result["seen"] = ("t", "output"), seen.astype(np.int8)
    if not solution.has_tasks:  # or else the matrices are there already
        result = result.assign(analysis.task_scores(solution))
    process = solution.recipe.process
    if isinstance(process, Links):
        for name, windows in (("edge_bank", None), ("recent_edge_bank", 1)):
            scores = process.edge_bank(windows, solution.recipe.metric)
            result[f"{name}_forecast"] = "task", np.asarray(scores)
    return result.assign_attrs(notes=" ".join(solution.notes)) if solution.notes else result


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
