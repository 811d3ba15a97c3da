"""The segments that a solve goes through, and where the save times fall in them."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from .._arrays import check_time
from .._errors import count, increasing
from ..processes import AbstractProcess


class Segment(NamedTuple):
    """An interval within one piece, and its save times, padded with its end; or a stack."""

    piece: Any
    start: Any
    end: Any
    saves: Any


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Lives on the host, in double precision, so that rounding never picks the wrong piece."""

    cuts: tuple[float, ...]
    breakpoints: tuple[float, ...]

    @staticmethod
    def of(process: AbstractProcess, times: Any = ()) -> Schedule:
        """The process's pieces, cut further at `times`."""
        times = np.asarray(times, float)
        times = times[(times > process.t0) & (times < process.t1)]
        cuts = np.union1d(process.breakpoints, snap(times, process.breakpoints))
        return Schedule(tuple(cuts.tolist()), process.outline.breakpoints)

    def __len__(self) -> int:
        return len(self.cuts) - 1

    @property
    def times(self) -> np.ndarray:
        return np.array(self.cuts)

    @property
    def pieces(self) -> np.ndarray:
        return (np.searchsorted(self.breakpoints, self.times[:-1], "right") - 1).astype(np.int32)

    def holding(self, times: np.ndarray, side: Any = "right") -> np.ndarray:
        """The segment of each time. On a cut, `side` picks the one after it or the one before."""
        return np.clip(np.searchsorted(self.cuts, times, side) - 1, 0, len(self) - 1)

    def segments(self, saves: np.ndarray, side: str = "right") -> tuple[Segment, tuple]:
        """All segments, stacked, and the index of each sorted save time among their `saves`."""
        row, times = self.holding(saves, side), self.times
        column = np.arange(len(saves)) - np.searchsorted(row, row)
        padded = np.repeat(times[1:, None], column.max(initial=0) + 1, axis=1)
        padded[row, column] = saves
        return Segment(self.pieces, times[:-1], times[1:], padded), (row, column)

    def save_times(self, save_at: Any, origin: float) -> np.ndarray:
        """A number of evenly spaced times, or the times themselves."""
        first, last = self.cuts[0], self.cuts[-1]
        if np.ndim(save_at) == 0:
            return snap(np.linspace(first, last, count("save_at", save_at, 2)), self.times)
        times = increasing("save_at", save_at)
        check_time("save_at", times, self.cuts, origin)
        return np.unique(snap(np.clip(times, first, last), self.times))


def snap(times: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Move onto the grid those times that only rounding keeps off it."""
    after = np.clip(np.searchsorted(grid, times), 1, len(grid) - 1)
    nearest = grid[after - (times - grid[after - 1] < grid[after] - times)]
    rounding = (
        4
        * np.finfo(jnp.result_type(float)).eps
        * np.maximum(abs(nearest), grid[after] - grid[after - 1])
    )
    return np.where(np.abs(times - nearest) <= rounding, nearest, times)
