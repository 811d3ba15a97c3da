"""Experiment files: from TOML to objects, and from a solve to a folder of results."""

from ._build import build
from ._folder import redraw, run
from ._load import load, presets
from ._report import environment
from ._resolve import resolve
from ._solve import solve
from ._store import open_result

__all__ = [
    "build",
    "environment",
    "load",
    "open_result",
    "presets",
    "redraw",
    "resolve",
    "run",
    "solve",
]
