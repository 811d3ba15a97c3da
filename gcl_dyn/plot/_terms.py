"""What drives the value and the loss: the terms of the GCL ODE, and the causal shifts."""

from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from .. import dynamics
from ..dynamics import PARTS, Solution
from ._series import Result, curve, dataset, finish, mean, over_seeds
from ._style import COLORS, FAINT, GREY, HATCHES, INK, MARKERS, line, panel

_ASK = "Solve with terms=True, or set output.terms = true."


def terms(result: Result, ax: Axes | None = None) -> Axes:
    """The running cost and the terms, stacked by sign, and the rate that they add up to."""
    data, ax = dataset(result, "value_rate", _ASK), panel(ax)
    layers = {part: mean(data[f"term_{part}"]).values for part in PARTS}
    layers = {"running cost": -mean(data["value_rate"]).values - sum(layers.values())} | layers
    t, above, below = data["t"].values, 0.0, 0.0
    looks = zip((FAINT, *COLORS), ("", *HATCHES), strict=False)
    for (name, layer), (color, hatch) in zip(layers.items(), looks, strict=False):
        if layer.any():
            style: Any = dict(facecolor=color, hatch=hatch, edgecolor=to_rgba("white", 0.7), lw=0)
            ax.fill_between(t, above, above := above + layer.clip(min=0), label=name, **style)
            ax.fill_between(t, below, below := below + layer.clip(max=0), **style)
    ax.axhline(0, color=GREY, linewidth=0.6)
    curve(ax, -data["value_rate"], "o", color=INK, linewidth=1.4, label=r"$-\partial L/\partial t$")
    title = "Terms of the GCL ODE" + ", between jumps" * has_jumps(data)
    return finish(ax, data, "rate", title + over_seeds(data, band=False))


def cumulated(result: Result, ax: Axes | None = None) -> Axes:
    """Each source's effect on the value so far: the integral of its term, plus its jumps.

    The integral is the trapezoid rule over the save times.
    """
    data, ax = dataset(result, "value_rate", _ASK), panel(ax)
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
        series = xarray.DataArray(totals, {"t": t.repeat(2)}, term.dims)
        curve(ax, series, **line(i), label=name)
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    title = "Cumulated terms"
    if has_jumps(data):
        title += " and jumps" if "remainder" in data else " and jumps, remainder left out"
    return finish(ax, data, "effect on $L$ so far", title + over_seeds(data))


def shifts(result: Result, ax: Axes | None = None) -> Axes:
    """The change in the current task's loss since the start, and each source's part in it."""
    if isinstance(result, Solution):
        result = result.to_xarray(**dynamics.shifts(result))
    fix = "Use solution.to_xarray(**gcl_dyn.shifts(solution)), or set output.shifts = true."
    data, ax = dataset(result, "shifted_weights", fix), panel(ax)
    parts = [data[f"shifted_{part}"] for part in PARTS]
    for i, (name, part) in enumerate(zip(PARTS, parts, strict=True)):
        if part.any():
            curve(ax, part, MARKERS[i], **line(i), label=name)
    curve(ax, sum(parts[1:], parts[0]), MARKERS[-1], color=INK, linewidth=2.0, label="total")
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    finish(ax, data, "change in loss so far")
    ax.set_title("Why the current loss changed" + over_seeds(data), fontsize="medium")
    return ax


def has_jumps(data: xarray.Dataset) -> bool:
    return any(data[f"jump_{part}"].any() for part in PARTS)
