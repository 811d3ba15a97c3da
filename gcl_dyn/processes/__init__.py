"""Processes: graphs that change over continuous task time."""

from . import transforms
from ._base import AbstractProcess, Clock, Index, Outline
from ._describe import Description, TimeCurve, describe, time_curve
from ._events import Events, EventStream
from ._function import FromFunction
from ._growth import ForestFire, PreferentialAttachment
from ._links import LinkLabels, Links
from ._padded import Padded, Room
from ._physics import Heat, Kuramoto
from ._rates import Drift, drift
from ._rotating import Rotating
from ._sbm import DriftingSBM
from ._schedules import Abrupt, Blended, Gradual, Recurring
from ._snapshots import Snapshots
from ._static import Static
from ._tasks_data import Labelled, labelled
from ._tasks_prepare import Scaling
from ._tasks_scenarios import (
    ClassIncremental,
    ClassStream,
    DomainIncremental,
    TaskIncremental,
    TimeIncremental,
)
from ._turnover import Arrivals, MarkovEdges
from ._verg import VERG

__all__ = [
    "VERG",
    "Abrupt",
    "AbstractProcess",
    "Arrivals",
    "Blended",
    "ClassIncremental",
    "ClassStream",
    "Clock",
    "Description",
    "DomainIncremental",
    "Drift",
    "DriftingSBM",
    "EventStream",
    "Events",
    "ForestFire",
    "FromFunction",
    "Gradual",
    "Heat",
    "Index",
    "Kuramoto",
    "Labelled",
    "LinkLabels",
    "Links",
    "MarkovEdges",
    "Outline",
    "Padded",
    "PreferentialAttachment",
    "Recurring",
    "Room",
    "Rotating",
    "Scaling",
    "Snapshots",
    "Static",
    "TaskIncremental",
    "TimeCurve",
    "TimeIncremental",
    "describe",
    "drift",
    "labelled",
    "time_curve",
    "transforms",
]
