"""Runs cases and reports on them. It imports neither JAX nor PyTorch."""

from ._case import SIZES, Case, Goal, Peer, Work, distance
from ._report import failed, line, load, save, tables
from ._run import Runner

__all__ = [
    "SIZES",
    "Case",
    "Goal",
    "Peer",
    "Runner",
    "Work",
    "distance",
    "failed",
    "line",
    "load",
    "save",
    "tables",
]
