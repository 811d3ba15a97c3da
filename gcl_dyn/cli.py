"""The `gcl-dyn` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import atexit
import gc
import json
import os
import re
import sys
import tomllib
from collections.abc import Sequence
from typing import Any

_REPEATED: dict[str, Any] = dict(action="extend", nargs="+", default=[])


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 for a numerical failure, or 2 for a mistake in the input."""
    arguments = _parser().parse_args(argv)
    if argv is None:  # the process is ours, and would spend a fifth of a short run collecting
        gc.set_threshold(2_000_000)
        atexit.register(gc.freeze)
    from ._errors import InputError, SolveError

    try:
        arguments.command(arguments)
    except InputError as error:
        return _fail(error, 2)
    except SolveError as error:
        return _fail(error, 1)
    except MemoryError as error:
        return _fail(f"This needs more memory than the machine has. {error}", 2)
    except KeyboardInterrupt:
        return _fail("Interrupted." + " Repeat the command to resume." * ("out" in arguments), 130)
    return 0


def _fail(message: Any, status: int) -> int:
    print(f"gcl-dyn: {message}", file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "gcl-dyn", description="Continual learning on evolving graphs as a dynamical system."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any) -> argparse.ArgumentParser:
        name, about = function.__name__.lstrip("_"), function.__doc__
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(command=function)
        return subparser

    run, compare, sweep, search = map(command, (_run, _compare, _sweep, _search))
    for subparser in (run, compare, sweep, search):
        _experiment_options(subparser)
    _compare_options(compare)
    _sweep_options(sweep)
    _search_options(search)
    for subparser in (sweep, search):
        _host_options(subparser.add_argument_group("several hosts, each with the same command"))
    command(_plot).add_argument("folder", metavar="DIR", help="a folder that `run` wrote")
    inspect = command(_inspect)
    inspect.add_argument("path", metavar="PATH", help="a file or folder; its format is worked out")
    for subparser in (inspect, command(_info)):
        subparser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _experiment_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "experiment",
        metavar="EXPERIMENT",
        help="a TOML file, or a preset: drift, class-incremental or paper",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    about = "change a key; the value is read as TOML, or else as a string"
    parser.add_argument("--set", **_REPEATED, metavar="TABLE.KEY=VALUE", help=about)
    parser.add_argument("--overwrite", action="store_true", help="replace any results in DIR")


def _compare_options(parser: argparse.ArgumentParser) -> None:
    about = "of the file's learners, by default all; or built-in ones, such as replay, ewc or joint"
    parser.add_argument("--learners", nargs="+", metavar="NAME", help=about)
    about = "the learner that gains are measured from; by default the first"
    parser.add_argument("--against", metavar="NAME", help=about)
    about = "how many seeds' validation data settle a learner's `tune` grid (2)"
    parser.add_argument("--tuning-seeds", type=int, default=2, metavar="N", help=about)


def _sweep_options(parser: argparse.ArgumentParser) -> None:
    about = "the values of one key; several keys make a grid"
    parser.add_argument("--over", **_REPEATED, metavar="TABLE.KEY=[A,B]", help=about)
    parser.add_argument("--weights", action="store_true", help="save the weights too")
    parser.add_argument("--chunk", type=int, metavar="N", help="the most members to run at a time")


def _search_options(parser: argparse.ArgumentParser) -> None:
    about = "where to look: LOW..HIGH, log:LOW..HIGH, or choices [A,B]"
    parser.add_argument("--over", **_REPEATED, required=True, metavar="TABLE.KEY=RANGE", help=about)
    parser.add_argument("--trials", type=int, default=64, metavar="N", help="in all (64)")
    parser.add_argument("--batch", type=int, default=8, metavar="N", help="trials at a time (8)")
    parser.add_argument("--sampler", default="tpe", help="tpe (the default) or random")
    parser.add_argument("--score", help="tasks (the default where there are any), mean or final")


def _host_options(group: Any) -> None:
    about = "let JAX find the other hosts, as under Slurm, Open MPI or on a TPU pod"
    group.add_argument("--distributed", action="store_true", help=about)
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0's address")
    group.add_argument("--processes", type=int, metavar="N", help="and how many there are")
    group.add_argument("--rank", type=int, metavar="I", help="and which this is, from 0")


def _run(arguments: argparse.Namespace) -> None:
    """Solve an experiment, and write result.nc, value.png and summary.json."""
    _cache_compilations()
    from . import experiments

    experiment = experiments.load(arguments.experiment, arguments.set)
    summary, solved = experiments.run(
        experiment, arguments.out, overwrite=arguments.overwrite, progress=sys.stderr.isatty()
    )
    at = f"L({summary['value']['t']:.10g})"
    values = {summary["policy"]: summary["value"]} | summary.get("compared", {})
    rows = {f"{at} of {name}": value for name, value in values.items()}
    scores = (key for key in summary if key.startswith(("average_", "late_")))
    rows |= {key.replace("_", " "): summary[key] for key in scores}
    rows = {name: "none" if v["mean"] is None else f"{v['mean']:.5g}" for name, v in rows.items()}
    rows["seconds"] = "{compile:.1f} to compile, {run:.2f} to run".format(**summary["seconds"])
    _print(rows | {key: summary[key] for key in ("converged", "notes") if key in summary})
    if solved:
        print(f"Wrote result.nc, value.png and summary.json to {arguments.out}")
    else:
        print(f"{arguments.out} already holds this experiment, finished; nothing was changed.")


def _compare(arguments: argparse.Namespace) -> None:
    """Run several learners on the same streams and seeds; write a table and a figure."""
    _cache_compilations()
    from . import experiments

    options = {name: getattr(arguments, name) for name in ("against", "tuning_seeds", "overwrite")}
    options |= dict(settings=arguments.set, progress=sys.stderr.isatty())
    result = experiments.compare(arguments.experiment, arguments.out, arguments.learners, **options)
    seeds = result.sizes["seed"]
    print(f"{result.metric}: the mean of {seeds} seeds, with its 95% confidence interval\n")
    print(experiments.table(result))
    print(f"\nWrote table.csv, comparison.png and scores.nc to {arguments.out}")


def _sweep(arguments: argparse.Namespace) -> None:
    """Solve an experiment on a grid of settings, for each seed, and write one result.nc."""
    over = {key: _listed(text) for key, text in _over(arguments.over).items()}
    options = _start(arguments) | dict(weights=arguments.weights, chunk=arguments.chunk)
    import jax

    from . import experiments
    from ._errors import SolveError

    result = experiments.sweep(arguments.experiment, over, arguments.out, **options)
    failures = result.failure.values[~result.successful.values]
    if jax.process_index() == 0:
        rows = dict(members=result.successful.size, failed=len(failures))
        _print(rows | ({"first failure": failures[0]} if len(failures) else {}))
        print(f"The results are in {os.path.join(arguments.out, 'result.nc')}")
    if not result.successful.any():
        raise SolveError(f"Every member failed. The first: {failures[0]}")


def _search(arguments: argparse.Namespace) -> None:
    """Find the settings that score best on validation data, and write best.toml."""
    texts = _over(arguments.over)
    options = _start(arguments)
    options |= {name: getattr(arguments, name) for name in ("trials", "batch", "sampler", "score")}
    import jax

    from . import experiments

    over: dict[str, Any] = {}
    for key, text in texts.items():
        span = re.fullmatch(r"(log:)?([-+\d.eE]+)\.\.([-+\d.eE]+)", text)
        ends = map(_scalar, span.group(2, 3)) if span else ()
        over[key] = experiments.Range(*ends, log=bool(span[1])) if span else _listed(text)
    _, trials = experiments.search(arguments.experiment, over, arguments.out, **options)
    if jax.process_index() == 0:
        best = trials.isel(trial=trials.best)
        rows: dict[str, Any] = dict(trials=trials.sizes["trial"])
        rows["failed"] = int((~trials.successful).sum())
        rows[f"best validation {trials.metric}"] = f"{float(best['score']):.5g}"
        _print(rows | {key: str(best[key].values) for key in trials.key.values.tolist()})
        print(f"The best experiment is {os.path.join(arguments.out, 'best.toml')}")


def _over(words: list[str]) -> dict[str, str]:
    from ._errors import InputError

    texts: dict[str, str] = {}
    for word in words:
        key, _, text = (part.strip() for part in word.partition("="))
        if not key or not text or key in texts:
            raise InputError(f"--over takes table.key=values, once for each key; got {word!r}.")
        texts[key] = text
    return texts


def _listed(text: str) -> list[Any]:
    """A TOML list. A shell eats quotes, so words between commas will do, in brackets or not."""
    whole = _scalar(text)
    if isinstance(whole, list):
        return whole
    return [_scalar(word.strip()) for word in text.removeprefix("[").removesuffix("]").split(",")]


def _scalar(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        return text


def _start(arguments: argparse.Namespace) -> dict[str, Any]:
    """Join the other hosts, if any. Returns the options that sweeps and searches share."""
    _cache_compilations()
    import jax

    from ._errors import InputError

    address, size, rank = place = arguments.coordinator, arguments.processes, arguments.rank
    named = place != (None, None, None)
    if named and (None in place or not 0 <= rank < size or not re.fullmatch(r".+:\d+", address)):
        raise InputError(
            "Give --coordinator HOST:PORT, --processes N and --rank from 0 to N - 1 together; got "
            f"{address}, {size} and {rank}."
        )
    try:
        if named:
            jax.distributed.initialize(*place, cluster_detection_method="deactivate")
        elif arguments.distributed:
            jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the other hosts: {error} Check --coordinator, --processes and --rank."
        ) from None
    progress = sys.stderr.isatty() and jax.process_index() == 0
    return dict(settings=arguments.set, overwrite=arguments.overwrite, progress=progress)


def _plot(arguments: argparse.Namespace) -> None:
    """Draw every figure that a saved result allows."""
    from . import experiments
    from ._errors import InputError

    if made_by := experiments.open_result(arguments.folder).attrs.get("command"):
        raise InputError(f"{arguments.folder} holds a {made_by}. Give a folder that `run` wrote.")
    for file in experiments.redraw(arguments.folder):
        print(f"Wrote {file}")


def _inspect(arguments: argparse.Namespace) -> None:
    """Count the vertices, edges, features and classes of a data set."""
    from . import datasets

    _print(datasets.describe(arguments.path), arguments.json)


def _info(arguments: argparse.Namespace) -> None:
    """Print versions, devices and the folder of the compilation cache."""
    from . import experiments

    found: dict[str, Any] = experiments.environment() | dict(cache=_cache_folder())
    readable = found["versions"] | dict(devices=", ".join(found["devices"]), cache=found["cache"])
    _print(found if arguments.json else readable, arguments.json)


def _cache_folder() -> str:
    import platformdirs

    return os.environ.get("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("gcl-dyn"))


def _cache_compilations() -> None:
    """Let later runs of the same shapes skip compiling. The setting is global, so it is here."""
    import jax

    jax.config.update("jax_include_full_tracebacks_in_locations", False)  # they slow lowering
    folder = _cache_folder()
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)  # private, since it holds code that is run
    except OSError:
        return  # a read-only home costs time, but is no reason to stop
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def _print(rows: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(rows, indent=2, allow_nan=False))
        return
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:<{width}}  {value:{',' if type(value) is int else ''}}")
