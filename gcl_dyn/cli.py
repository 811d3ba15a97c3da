"""The `gcl-dyn` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import gc
import json
import os
import sys
from collections.abc import Sequence
from typing import Any


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 for a numerical failure, or 2 for a mistake in the input."""
    arguments = _parser().parse_args(argv)
    if argv is None:  # the process is ours; importing and tracing spend a tenth of it collecting
        gc.set_threshold(200_000)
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
        return _fail("Interrupted.", 130)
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

    run = command(_run)
    run.add_argument(
        "experiment",
        metavar="EXPERIMENT",
        help="a TOML file, or a preset: drift, class-incremental or paper",
    )
    run.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    run.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="TABLE.KEY=VALUE",
        help="change a key; the value is read as TOML, or else as a string",
    )
    run.add_argument("--overwrite", action="store_true", help="replace any results in DIR")
    command(_plot).add_argument("folder", metavar="DIR", help="a folder that `run` wrote")
    inspect = command(_inspect)
    inspect.add_argument("path", metavar="PATH", help="a file or folder; its format is worked out")
    for subparser in (inspect, command(_info)):
        subparser.add_argument("--json", action="store_true", help="print JSON")
    return parser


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
    rows |= {key.replace("_", " "): v for key, v in summary.items() if key.startswith("average_")}
    rows = {name: "none" if v["mean"] is None else f"{v['mean']:.5g}" for name, v in rows.items()}
    rows["seconds"] = "{compile:.1f} to compile, {run:.2f} to run".format(**summary["seconds"])
    _print(rows | {key: summary[key] for key in ("converged", "notes") if key in summary})
    if solved:
        print(f"Wrote result.nc, value.png and summary.json to {arguments.out}")
    else:
        print(f"{arguments.out} already holds this experiment, finished; nothing was changed.")


def _plot(arguments: argparse.Namespace) -> None:
    """Draw every figure that a saved result allows."""
    from . import experiments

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
    # JAX caches nothing that calls the host, as Equinox's checks do. This, set before Equinox is
    # imported, makes them give NaN instead, which `solve` reports as a failure.
    os.environ.setdefault("EQX_ON_ERROR", "nan")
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
