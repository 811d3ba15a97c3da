"""Processes: graphs that change over continuous task time."""

from ._base import AbstractProcess, Clock, Index, Outline
from ._function import FromFunction
from ._sbm import DriftingSBM
from ._snapshots import Snapshots
from ._tasks import ClassIncremental

__all__ = [
    "AbstractProcess",
    "ClassIncremental",
    "Clock",
    "DriftingSBM",
    "FromFunction",
    "Index",
    "Outline",
    "Snapshots",
]
