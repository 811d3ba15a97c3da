from . import transforms
from ._base import AbstractProcess, Clock, Index, Outline
from ._checks import checked_process
from ._describe import Description, TimeCurve, describe, time_curve
from ._drift import Drift, drift
from ._events._links import LinkLabels, Links
from ._events._process import Events
from ._events._stream import EventStream
from ._function import FromFunction
from ._generators._growth import ForestFire, PreferentialAttachment
from ._generators._sbm import DriftingSBM
from ._generators._verg import VERG
from ._padded import Padded, Room
from ._snapshots import Snapshots
from ._tasks._labelled import Labelled, labelled
from ._tasks._scaling import Scaling
from ._tasks._scenarios import (
    ClassIncremental,
    ClassStream,
    DomainIncremental,
    TaskIncremental,
    TimeIncremental,
)
from ._wrappers._physics import Heat, Kuramoto
from ._wrappers._rotating import Rotating
from ._wrappers._schedules import Abrupt, Blended, Gradual, Recurring
from ._wrappers._static import Static
from ._wrappers._turnover import Arrivals, MarkovEdges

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
    "checked_process",
    "describe",
    "drift",
    "labelled",
    "time_curve",
    "transforms",
]
