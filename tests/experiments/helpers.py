"""Driving the command line in this process."""

from pathlib import Path
from unittest import mock

from gcl_dyn import cli, plot
from gcl_dyn.cli import _runtime

REFERENCE = Path(__file__).parent.parent / "reference"


def command(*arguments):
    """The exit status. The compilation cache is left off, since it would outlast the test."""
    with mock.patch.object(_runtime, "cache_compilations"):
        return cli.main([str(argument) for argument in arguments])


def run(experiment, out, *settings, overwrite=False):
    options = [word for setting in settings for word in ("--set", setting)]
    return command("run", experiment, "--out", out, *options, *["--overwrite"] * overwrite)


def undrawn():
    """A context in which figures are blank, since drawing would take most of a test's time."""
    return mock.patch.object(plot, "png", lambda *_: b"")


def case(name):
    return REFERENCE / name / "experiment.toml"
