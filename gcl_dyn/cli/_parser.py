"""The subcommands and their options."""

import argparse
from typing import Any

_REPEATED: dict[str, Any] = dict(action="extend", nargs="+", default=[])
_COMMANDS = dict(
    run="Solve an experiment, and write result.nc, value.png and summary.json.",
    compare="Run several learners on the same streams and seeds; write a table and a figure.",
    sweep="Solve an experiment on a grid of settings, for each seed, and write one result.nc.",
    search="Find the settings that score best on validation data, and write best.toml.",
    plot="Draw every figure that a saved result allows.",
    inspect="Count the vertices, edges, features and classes of a data set.",
    info="Print versions, devices and the folder of the compilation cache.",
)


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        "gcl-dyn", description="Continual learning on evolving graphs as a dynamical system."
    )
    commands = whole.add_subparsers(dest="command", required=True, metavar="COMMAND")
    run, compare, sweep, search, plot, inspect, info = (
        commands.add_parser(name, help=about, description=about)
        for name, about in _COMMANDS.items()
    )
    for command in (run, compare, sweep, search):
        _experiment_options(command)
    _compare_options(compare)
    _sweep_options(sweep)
    _search_options(search)
    for command in (sweep, search):
        _host_options(command.add_argument_group("several hosts, each with the same command"))
    plot.add_argument("folder", metavar="DIR", help="a folder that `run` or `search` wrote")
    inspect.add_argument("path", metavar="PATH", help="a file or folder; its format is worked out")
    about = "an option of the reader, such as source=Caller"
    inspect.add_argument("--read", **_REPEATED, metavar="OPTION=VALUE", help=about)
    for command in (inspect, info):
        command.add_argument("--json", action="store_true", help="print JSON")
    return whole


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
