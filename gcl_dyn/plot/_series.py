"""Reading series from a solution or a saved result, and drawing them along time."""

from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes

from .._errors import InputError
from ..dynamics import Solution
from ._style import FAINT, legend, plain, time_axis

Result = Solution | xarray.Dataset
_MOST_BOUNDARIES = 40  # more would grey out the panel
_FEW = 25  # so few save times are marked, since the lines between them are not data


def dataset(result: Result, needs: str = "value", fix: str = "") -> xarray.Dataset:
    data = result.to_xarray() if isinstance(result, Solution) else result
    if not isinstance(data, xarray.Dataset):
        raise InputError(f"Expected a Solution or its Dataset; got {type(result).__name__}.")
    if needs not in data:
        raise InputError(f"This figure needs {needs!r}, which the result lacks. {fix}".strip())
    return data


def mean(series: Any) -> Any:
    return series.mean("seed") if "seed" in series.dims else series


def curve(ax: Axes, series: xarray.DataArray, marker: str | None = None, **style: Any) -> None:
    """A series along its last axis; over seeds, its mean and one standard deviation each way."""
    t, middle = series[series.dims[-1]].values, mean(series).values
    # A value between two gaps would have no line to show it.
    lone = np.diff(np.isfinite(middle).astype(int), 2, prepend=0, append=0) == -2
    if len(t) <= _FEW or lone.any():
        style |= dict(marker=marker, markersize=3.5)
    ax.plot(t, middle, **style)
    if series.sizes.get("seed", 1) > 1:
        count = series.count("seed")
        squares = ((series - mean(series)) ** 2).sum("seed")
        spread = np.sqrt((squares / (count - 1).where(count > 1)).values)
        step = "pre" if style.get("drawstyle") == "steps-pre" else None
        band: Any = dict(color=style["color"], alpha=0.18, linewidth=0, step=step)
        ax.fill_between(t, middle - spread, middle + spread, **band)


def finish(ax: Axes, data: xarray.Dataset, label: str, title: str = "") -> Axes:
    """Add the task boundaries, the labels and the legend."""
    boundaries = data["breakpoints"].values[1:-1] if "breakpoints" in data else np.zeros(0)
    t = data["t"].values
    if len(boundaries) <= _MOST_BOUNDARIES:
        for boundary in boundaries[(boundaries >= t[0]) & (boundaries <= t[-1])]:
            ax.axvline(boundary, color=FAINT, linewidth=0.8, zorder=0)
    ax.margins(x=0.01)
    ax.set_ylabel(label)
    ax.set_title(title, loc="left", fontsize="medium")
    time_axis(ax, data.attrs)
    legend(ax)
    return ax


def over_seeds(data: xarray.Dataset, band: bool = True) -> str:
    """What a title says of the seeds."""
    seeds = data.sizes.get("seed", 1)
    return f", mean{' ± s.d.' * band} of {seeds} seeds" if seeds > 1 else ""


def whose(name: Any) -> str:
    """A policy's name for a legend. Only Optimal's value is L*."""
    text = plain(name)
    bound = "Optimal (upper bound)"
    if text.startswith(bound):
        return text.replace(bound, "upper bound on $L^*$", 1)
    return text.replace("Optimal", "$L^*$", 1) if text.startswith("Optimal") else text
