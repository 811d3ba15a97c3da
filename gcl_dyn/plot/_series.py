"""Drawing series along time."""

from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes

from . import _style as style
from ._results import mean
from ._time_axis import time_axis

_MOST_BOUNDARIES = 40  # more would grey out the panel


def curve(ax: Axes, series: xarray.DataArray, index: int, **changes: Any) -> None:
    """The panel's `index`th line; over seeds, the mean and one standard deviation each way."""
    t, middle = series[series.dims[-1]].values, mean(series).values
    look = style.line(index, len(t) <= style.FEW)
    # A value between two gaps would have no line to show it.
    lone = np.diff(np.isfinite(middle).astype(int), 2, prepend=0, append=0) == -2
    if not look["marker"] and lone.any():
        look = style.line(index, marked=True) | dict(markevery=lone)
    look |= changes
    ax.plot(t, middle, **look)
    if series.sizes.get("seed", 1) > 1:
        seeds = np.ma.masked_invalid(series.transpose("seed", ...).values)
        spread = seeds.std(0, ddof=1).filled(np.nan)
        step = "pre" if look.get("drawstyle") == "steps-pre" else None
        style.shade(ax, t, middle - spread, middle + spread, look["color"], step=step)


def finish(ax: Axes, data: xarray.Dataset, label: str, title: str) -> Axes:
    """Add the task boundaries, the labels and the legend."""
    boundaries = data["breakpoints"].values[1:-1] if "breakpoints" in data else np.zeros(0)
    t = data["t"].values
    if len(boundaries) <= _MOST_BOUNDARIES:
        for boundary in boundaries[(boundaries >= t[0]) & (boundaries <= t[-1])]:
            ax.axvline(boundary, color=style.FAINT, linewidth=0.8, zorder=0)
    ax.margins(x=0.01)
    ax.set_ylabel(label)
    style.title(ax, title)
    time_axis(ax, data.attrs)
    style.legend(ax)
    return ax
