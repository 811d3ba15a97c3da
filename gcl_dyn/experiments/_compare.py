"""Several learners on identical streams and seeds."""

import contextlib
import hashlib
import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray
from tqdm.auto import tqdm

from .. import metrics, plot
from .._errors import InputError, SolveError, choice, count
from .._files import FORMAT_VERSION, claimed, write
from ._build import build, precision, read
from ._folder import run
from ._learners import SHARED, Candidate, candidates
from ._load import Source
from ._scores import curve, headline, task_scores
from ._solve import solve
from ._store import fingerprint_of, netcdf, open_result

_FILES = "scores.nc", "table.csv", "comparison.png"
_COMPILED = 8  # learners whose executables are kept: a process may hold only so many memory maps


def compare(
    source: Source,
    folder: str | PathLike[str],
    learners: Sequence[str] | None = None,
    *,
    settings: Sequence[str] = (),
    against: str | None = None,
    tuning_seeds: int = 2,
    overwrite: bool = False,
    progress: bool = False,
) -> xarray.Dataset:
    """Run each learner into a folder of its own, and write their scores, a table and a figure.

    `learners` names tables of the file's `learners`, by default all, or built-in ones. A learner
    with a `tune` grid takes the setting that is best on the validation data of the first
    `tuning_seeds`. `gain` is the difference from the learner `against`, by default the first, on
    the same seed. Running again resumes, and adding a learner solves only that one.
    """
    found, folder = candidates(source, settings, learners), Path(folder)
    against = choice("against", next(iter(found)) if against is None else against, found)
    first, seeds = next(iter(found.values()))[0].experiment, count("tuning_seeds", tuning_seeds)
    with precision(first):
        data = read(first)
        for name, each in found.items():  # a mistake in the last should not wait for the others
            with _naming(name):
                build(each[0].experiment, data=data)
        shared = fingerprint_of(first, data, SHARED)

    rows = []
    with claimed(folder):
        if not overwrite:
            _refuse_another(folder, shared)
        for i, name in enumerate(tqdm(found, "learners", leave=False, disable=not progress), 1):
            with _naming(name):
                best = _tuned(found[name], data, seeds, folder / name)
                run(best.experiment, folder / name, overwrite=overwrite, progress=progress)
                rows.append(_row(open_result(folder / name), best))
            if i % _COMPILED == 0:
                jax.clear_caches()
        result = xarray.concat(rows, "learner", data_vars="all", join="outer")
        result = result.assign_coords(learner=list(found))
        score = result[result.attrs["score"]]
        result["gain"] = score - score.sel(learner=against, drop=True)
        result.attrs |= dict(against=against, format_version=FORMAT_VERSION, fingerprint=shared)
        contents = (
            netcdf(result),
            _frame(result).to_csv().encode(),
            plot.png(result, "comparison"),
        )
        write(folder, dict(zip(_FILES, contents, strict=True)))
    return result


def table(comparison: xarray.Dataset) -> str:
    """Markdown: means over the seeds, with 95% confidence intervals. Shares are in points."""
    frame, scale = _frame(comparison), 1 if metrics.is_error(comparison.attrs["metric"]) else 100
    columns = {"learner": list(frame.index)}
    for name in (name for name in frame if f"{name}_interval" in frame):
        form = ("+" if name == "gain" else "") + (".1f" if scale == 100 else ".4g")
        pairs = scale * frame[[name, f"{name}_interval"]].to_numpy()
        title = f"gain over {comparison.attrs['against']}" if name == "gain" else name
        columns[title.replace("_", " ")] = [
            f"{mean:{form}}" + f" ± {half:{form.lstrip('+')}}" * bool(half > 0)
            for mean, half in pairs
        ]
    columns["memory bytes"] = [f"{size:,.0f}" * bool(size) for size in frame["memory_bytes"]]
    columns["chosen"] = list(frame["chosen"])
    shown = [[name, *cells] for name, cells in columns.items() if any(cells)]
    lines = [" | ".join(row) for row in zip(*(_aligned(column) for column in shown), strict=True)]
    return "\n".join(f"| {line} |" for line in lines)


def _refuse_another(folder: Path, shared: str) -> None:
    """Other learners on the same streams may replace the table, since their runs all stay."""
    present = [name for name in _FILES if (folder / name).exists()]
    known = _FILES[0] in present and open_result(folder / _FILES[0]).attrs.get("fingerprint")
    if present and known != shared:
        raise InputError(
            f"{folder} holds another comparison ({', '.join(present)}). Choose another --out, or "
            "add --overwrite to replace that."
        )


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _aligned(column: list[str]) -> list[str]:
    width = max(map(len, column))
    return [cell.ljust(width) for cell in (column[0], "-" * width, *column[1:])]


def _frame(comparison: xarray.Dataset) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, values in comparison.items():
        if values.dims == ("learner", "seed"):
            columns[str(name)] = values.values.mean(1)
            columns[f"{name}_interval"] = [metrics.interval(each) for each in values.values]
        elif values.dims == ("learner",):
            columns[str(name)] = values.values
    return pd.DataFrame(columns, comparison.indexes["learner"])


def _row(result: xarray.Dataset, learner: Candidate) -> xarray.Dataset:
    if (best := headline(result, "test")) is None:
        raise InputError("A comparison needs test data, or a path that holds, to forecast along.")
    scores = {best[0]: best[1]} | task_scores(result)
    seeds = learner.experiment["seed"] + np.arange(learner.experiment["seeds"])
    variables: dict[str, Any] = {name: ("seed", values) for name, values in scores.items()}
    if (along := curve(result)) is not None:
        variables["curve"] = along.dims, along.values
    variables["memory_bytes"] = result.attrs.get("memory_bytes", 0)
    variables["chosen"] = ", ".join(f"{key} = {value}" for key, value in learner.setting.items())
    about = dict(metric=result.attrs["metric"], score=best[0])
    return xarray.Dataset(variables, dict(seed=seeds), about)


def _tuned(found: list[Candidate], data: Any, seeds: int, learner: Path) -> Candidate:
    """The candidate that is best on validation data. The scores are kept, to resume from."""
    if len(found) == 1:
        return found[0]
    trials = [each.experiment | dict(seeds=min(seeds, each.experiment["seeds"])) for each in found]
    with precision(trials[0]):
        identity = _digest(fingerprint_of(trials[0], data), [each.setting for each in found])
    file, record = Path(f"{learner}.tuning-{identity[:12]}.json"), dict(trials=[])
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # it is only a shortcut
        record = dict(trials=list(json.loads(file.read_bytes())["trials"]))
    for i in range(len(record["trials"]), len(found)):
        record["trials"].append(dict(setting=found[i].setting, **_validated(trials[i], data)))
        write(file.parent, {file.name: json.dumps(record, indent=2).encode()})
    merits = [-np.inf if trial["merit"] is None else trial["merit"] for trial in record["trials"]]
    if max(merits) == -np.inf:
        raise SolveError(
            f"Every setting of tune failed. The first: {record['trials'][0]['failure']}"
        )
    return found[int(np.argmax(merits))]


def _validated(experiment: dict[str, Any], data: Any) -> dict[str, Any]:
    """The `merit` is the mean validation score, negated if it is an error."""
    try:
        result = solve(experiment, data=data)
    except SolveError as error:
        return dict(merit=None, failure=str(error))
    found = headline(result, "validation")
    if found is None or np.isnan(found[1]).any():
        raise InputError("tune needs validation data, and the process has none.")
    return dict(merit=float(found[1].mean()) * (-1 if metrics.is_error(result.metric) else 1))


@contextlib.contextmanager
def _naming(learner: str) -> Any:
    try:
        yield
    except (InputError, SolveError) as error:
        raise type(error)(f"learners.{learner}: {error}") from None
