"""What drives the value and the loss: the terms of the GCL ODE, and the causal shifts."""

from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes

from .. import dynamics
from ..dynamics import PARTS, Solution
from . import _style as style
from ._results import Result, dataset, mean, over_seeds
from ._series import curve, finish

_ASK = "Solve with terms=True, or set output.terms = true."
_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx")  # of the parts, for print in grey


def terms(result: Result, ax: Axes | None = None) -> Axes:
    """The running cost and the terms, stacked by sign, and the rate that they add up to."""
    data, ax = dataset(result, "value_rate", _ASK), style.panel(ax)
    layers = {part: mean(data[f"term_{part}"]).values for part in PARTS}
    layers = {"running cost": -mean(data["value_rate"]).values - sum(layers.values())} | layers
    t, edges = data["t"].values, {1: 0.0, -1: 0.0}
    looks = zip((style.FAINT, *style.COLORS), ("", *_HATCHES), strict=False)
    for (name, layer), (color, hatch) in zip(layers.items(), looks, strict=True):
        look: Any = dict(facecolor=color, hatch=hatch, edgecolor="#FFFFFFB3", lw=0, label=name)
        for sign, edge in edges.items():
            if (height := (sign * layer).clip(min=0)).any():
                edges[sign] = edge + sign * height
                ax.fill_between(t, edge, edges[sign], **look)
                look["label"] = None
    style.zero(ax)
    curve(ax, -data["value_rate"], 0, color=style.INK, label="sum: −∂L/∂t")
    title = "Terms of the GCL ODE" + ", between jumps" * has_jumps(data)
    return finish(ax, data, "rate", title + over_seeds(data, band=False))


def cumulated(result: Result, ax: Axes | None = None) -> Axes:
    """Each source's effect on the value so far: the integral of its term, plus its jumps.

    The integral is the trapezoid rule over the save times.
    """
    data, ax = dataset(result, "value_rate", _ASK), style.panel(ax)
    t = data["t"].values
    # At a breakpoint a saved rate belongs to the next piece, so it says nothing of the one before.
    closes = np.isin(t[1:], data["breakpoints"].values[1:-1])
    sources = {part: (data[f"term_{part}"], data[f"jump_{part}"]) for part in PARTS}
    if "remainder" in data:
        sources["remainder"] = 0 * data["remainder"], data["remainder"]
    for i, (name, (term, jump)) in enumerate(sources.items()):
        rate, leaps = term.values, jump.values
        if not (rate.any() or leaps.any()):
            continue
        ends = np.where(closes, rate[..., :-1], rate[..., 1:])
        gains = np.insert(np.diff(t) * (rate[..., :-1] + ends) / 2, 0, 0, axis=-1)
        # Each time appears twice, before its jump and after.
        totals = np.stack([gains, leaps], -1).reshape(*rate.shape[:-1], -1).cumsum(-1)
        # The dashes come round again at the remainder, so it alone has markers.
        marks = dict(marker="P", markevery=0.1) if name == "remainder" else dict(marker="")
        curve(ax, xarray.DataArray(totals, {"t": t.repeat(2)}, term.dims), i, label=name, **marks)
    style.zero(ax)
    title = "Cumulated terms"
    if has_jumps(data):
        title += " and jumps" if "remainder" in data else " and jumps, remainder left out"
    return finish(ax, data, "effect on L so far", title + over_seeds(data))


def shifts(result: Result, ax: Axes | None = None) -> Axes:
    """The change in the current task's loss since the start, and each source's part in it."""
    if isinstance(result, Solution):
        result = result.to_xarray(**dynamics.shifts(result))
    fix = "Use solution.to_xarray(**gcl_dyn.shifts(solution)), or set output.shifts = true."
    data, ax = dataset(result, "shifted_weights", fix), style.panel(ax)
    parts = [data[f"shifted_{part}"] for part in PARTS]
    for i, (name, part) in enumerate(zip(PARTS, parts, strict=True)):
        if part.values.any():
            curve(ax, part, i, label=name)
    curve(ax, sum(parts[1:], parts[0]), len(parts), color=style.INK, linewidth=2.4, label="total")
    style.zero(ax)
    title = "Why the current loss changed" + over_seeds(data)
    return finish(ax, data, "change in loss so far", title)


def has_jumps(data: xarray.Dataset) -> bool:
    return any(data[f"jump_{part}"].values.any() for part in PARTS)
