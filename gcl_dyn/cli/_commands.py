"""What each subcommand calls, and what it prints."""

import json
import os
import sys
from argparse import Namespace
from typing import Any

import jax

from .. import experiments
from .._errors import InputError, SolveError
from ..experiments._data import advised
from ..experiments._load import literal
from . import _runtime, _values


def run(arguments: Namespace) -> None:
    options = _start(arguments)
    experiment = experiments.load(arguments.experiment, options.pop("settings"))
    summary, solved = experiments.run(experiment, arguments.out, **options)
    at = f"L({_when(summary['value'])})"
    values = {summary["policy"]: summary["value"]} | summary.get("compared", {})
    rows = {f"{at} of {name}": value for name, value in values.items()}
    scores = (key for key in summary if key.startswith(("average_", "late_")))
    rows |= {key.replace("_", " "): summary[key] for key in scores}
    rows = {name: "none" if v["mean"] is None else f"{v['mean']:.5g}" for name, v in rows.items()}
    if rise := summary.get("largest_rise"):
        sizes = sorted(rise["sources"].items(), key=lambda pair: -pair[1])
        parts = ", ".join(f"{source} {size:+.3g}" for source, size in sizes if size)
        rows["largest rise of the loss"] = (
            f"{_when(rise['start'])} to {_when(rise['end'])}: {parts}"
        )
    rows["seconds"] = "{compile:.1f} to compile, {run:.2f} to run".format(**summary["seconds"])
    _print(rows | {key: summary[key] for key in ("converged", "notes") if key in summary})
    if solved:
        print(f"Wrote result.nc, value.png and summary.json to {arguments.out}")
    else:
        print(f"{arguments.out} already holds this experiment, finished; nothing was changed.")


def compare(arguments: Namespace) -> None:
    options = _start(arguments, "learners", "against", "tuning_seeds")
    result = experiments.compare(arguments.experiment, arguments.out, **options)
    seeds = result.sizes["seed"]
    print(f"{result.metric}: the mean of {seeds} seeds, with its 95% confidence interval\n")
    print(experiments.table(result))
    print(f"\nWrote table.csv, comparison.png and scores.nc to {arguments.out}")


def sweep(arguments: Namespace) -> None:
    over = _values.by_key("--over", arguments.over, _values.listed)
    options = _start(arguments, "weights", "chunk")
    result = experiments.sweep(arguments.experiment, over, arguments.out, **options)
    failures = result.failure.values[~result.successful.values]
    if jax.process_index() == 0:
        rows = dict(members=result.successful.size, failed=len(failures))
        _print(rows | ({"first failure": failures[0]} if len(failures) else {}))
        print(f"The results are in {os.path.join(arguments.out, 'result.nc')}")
    if not result.successful.any():
        raise SolveError(f"Every member failed. The first: {failures[0]}")


def search(arguments: Namespace) -> None:
    options = _start(arguments, "trials", "batch", "sampler", "score")
    over = _values.by_key("--over", arguments.over, _values.ranged)
    _, trials = experiments.search(arguments.experiment, over, arguments.out, **options)
    if jax.process_index() == 0:
        best = trials.isel(trial=trials.best)
        rows: dict[str, Any] = dict(trials=trials.sizes["trial"])
        rows["failed"] = int((~trials.successful).sum())
        rows[f"best validation {trials.metric}"] = f"{float(best['score']):.5g}"
        _print(rows | {key: str(best[key].values) for key in trials.key.values.tolist()})
        print(f"The best experiment is {os.path.join(arguments.out, 'best.toml')}")


def plot(arguments: Namespace) -> None:
    for file in experiments.redraw(arguments.folder):
        print(f"Wrote {file}")


def inspect(arguments: Namespace) -> None:
    from .. import datasets  # slow to import, and a synthetic process does not need it

    options = _values.by_key("--read", arguments.read, literal)
    try:
        found = datasets.describe(arguments.path, **options)
    except InputError as error:
        raise InputError(advised(error, "after --read")) from None
    _print(found, arguments.json)


def info(arguments: Namespace) -> None:
    found: dict[str, Any] = experiments.environment() | dict(cache=_runtime.cache_folder())
    readable = found["versions"] | dict(devices=", ".join(found["devices"]), cache=found["cache"])
    _print(found if arguments.json else readable, arguments.json)


def _start(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Set JAX up to solve. Returns the options that every such command has, and those named."""
    _runtime.cache_compilations()
    if "coordinator" in arguments:
        place = arguments.coordinator, arguments.processes, arguments.rank
        _runtime.join_hosts(*place, find=arguments.distributed)
    progress = sys.stderr.isatty() and jax.process_index() == 0
    options = {name: getattr(arguments, name) for name in ("overwrite", *names)}
    return options | dict(settings=arguments.set, progress=progress)


def _when(moment: dict[str, Any]) -> str:
    return moment.get("date", f"{moment['t']:.10g}")


def _print(rows: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(rows, indent=2, allow_nan=False))
        return
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:<{width}}  {value:{',' if type(value) is int else ''}}")
