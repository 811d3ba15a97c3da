"""Cutting a stream's time into windows, each of which lasts 1 in the process."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._errors import InputError, number
from .._base import Clock
from .._checks import MOST_PIECES
from ._stream import EventStream

_DAY = 86400


class Grid(NamedTuple):
    """`size` windows of one `width` from `start`, in the unit of the stream's times."""

    start: float
    width: float
    size: int

    def window(self, times: np.ndarray) -> np.ndarray:
        # 0.3 is the start of the fourth window of 0.1, although 0.3 / 0.1 < 3.
        slack = 4 * np.finfo(float).eps * max(abs(self.start), self.size * self.width)
        position = np.maximum(times - (self.start - slack), 0) / self.width
        return np.minimum(position, 2**40).astype(np.int64)


def cut(stream: EventStream, window: float | str | None) -> tuple[Grid, Clock]:
    """Windows start at midnight UTC where the unit of time is known, or else at the first event."""
    first, last, seconds = float(stream.times[0]), float(stream.times[-1]), stream.seconds
    if window is None:
        window = _default_window(stream)
    width = number("window", stream.duration("window", window), positive=True)
    if (last - first) / width >= MOST_PIECES:
        raise InputError(
            f"A window of {window!r} cuts the times from {first:.15g} to {last:.15g} into "
            f"{(last - first) / width:,.0f} pieces; the limit is {MOST_PIECES:,}. Lengthen it."
        )
    start = first
    if seconds is not None:
        midnight = first - first % (_DAY / seconds)
        start = midnight + int(Grid(midnight, width, 1).window(stream.times[:1])[0]) * width
    grid = Grid(start, width, int((last - start) / width) + 1)
    grid = grid._replace(size=int(grid.window(stream.times[-1:])[0]) + 1)
    if seconds is None:
        return grid, Clock(start / width, "step" if width == 1 else f"{width:g} steps")
    length = width * seconds
    size, name = next(
        (size, name)
        for size, name in ((_DAY, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
        if length % size == 0 or size == 1
    )
    unit = name if length == size else f"{length / size:g} {name}s"
    date = pd.Timestamp(start * seconds, unit="s").isoformat() if stream.dated else None
    return grid, Clock(start / width, unit, date, length)


def _default_window(stream: EventStream) -> float:
    """The shortest round length that gives up to about 50 windows, or else the times' own step."""
    gaps = np.diff(stream.times)
    least, finest = gaps.sum() / 50, gaps[gaps > 0].min() if gaps.any() else 1.0
    if finest >= least:
        return float(finest)
    lengths = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
    if stream.seconds is not None and 1 <= least * stream.seconds <= 365 * _DAY:
        round_seconds = [1, 10, 60, 600, 3600, 6 * 3600, *(_DAY * d for d in (1, 7, 28, 91, 365))]
        lengths = np.array(round_seconds) / stream.seconds
    return float(lengths[lengths >= least * (1 - 1e-9)][0])
