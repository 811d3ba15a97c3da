"""Figures of what `gcl_dyn.analysis` returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray
from matplotlib import patheffects
from matplotlib.axes import Axes
from scipy.interpolate import CubicSpline

from .._errors import InputError, choice
from . import _style as style
from ._series import finish

Studies = xarray.Dataset | Mapping[str, xarray.Dataset]
_HALO = [patheffects.withStroke(linewidth=3, foreground="white")]
_LABELS = dict(
    value="cost to go $L(t)$",
    cost="cost $J$",
    gap="gap to the best reply / its gain",
    residual="leader's residual",
    mean_squared_gradient="mean squared gradient",
)


def regret(studies: Studies, ax: Axes | None = None) -> Axes:
    """The regret paid so far, from `analysis.regret` or a dictionary of its results by name."""
    named, ax = _named(studies, "accrued", "regret"), style.panel(ax)
    for index, (name, data) in enumerate(named):
        total = f"{'' if data.exact else 'at least '}{data.total:.3g}"
        label = f"{name or style.plain(data.policy)}: {total}"
        ax.plot(data.t, data.accrued, label=label, **style.line(index))
    ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=0)
    first = named[0][1]
    return finish(ax, first, "regret so far", f"Regret against $L^*$ (effort {first.effort:g})")


def bands(studies: Studies, ax: Axes | None = None) -> Axes:
    """The mean, its confidence interval and the spread of the paths, from `analysis.bands`."""
    named, ax = _named(studies, "mean_low", "bands"), style.panel(ax)
    for index, (name, data) in enumerate(named):
        look = style.line(index)
        ax.plot(data.t, data["mean"], label=name or "mean", **look)
        shades = {"of the paths": ("low", "high", 0.13)}
        shades["interval of the mean"] = "mean_low", "mean_high", 0.4
        for text, (low, high, alpha) in shades.items():
            label = f"{data.level:.0%} {text}" if index == len(named) - 1 else None
            shade: Any = dict(color=look["color"], alpha=alpha, linewidth=0, label=label)
            ax.fill_between(data.t, data[low], data[high], **shade)
    first = named[0][1]
    label = _LABELS.get(first.series, style.plain(first.series).replace("_", " "))
    if first.attrs.get("paired"):
        ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=0)
        return finish(ax, first, f"difference in {label}", f"{first.members} pairs of paths")
    return finish(ax, first, label, f"{first.members} sample paths")


def convergence(studies: Studies, name: str | None = None, ax: Axes | None = None) -> Axes:
    """A residual against the steps, from `analysis.ascent_convergence` or `descent_convergence`.

    `name` picks the residual, by default the study's first. Hollow points are at rounding level.
    """
    named = _named(studies, "steps", "ascent_convergence or descent_convergence")
    first = named[0][1]
    name = choice("name", name or next(iter(first)), [str(key) for key in first])
    named, ax = _named(studies, name, f"{first.player}_convergence"), style.panel(ax)
    for index, (label, data) in enumerate(named):
        series, look = data[name], _marked(index)
        label = label or (f"batches of {data.batch_size}" if data.batch_size else "full batch")
        shown, rounded = np.maximum(series.values, series.floor), series.values <= series.floor
        ax.plot(data.steps, shown, label=_with_order(label, series.order), **look)
        hollow: Any = look | dict(linestyle="", markerfacecolor="white")
        ax.plot(data.steps[rounded], shown[rounded], **hollow)
    ax.set(xscale="log", yscale="log", xlabel=f"{first.player} steps", ylabel=_LABELS[name])
    style.legend(ax)
    return ax


def work_precision(study: xarray.Dataset, work: str = "seconds", ax: Axes | None = None) -> Axes:
    """Error against `"seconds"` or `"steps"`, from `analysis.work_precision`."""
    study, ax = _checked(study, "seconds", "work_precision"), style.panel(ax)
    choice("work", work, ("seconds", "steps"))
    for index, name in enumerate(study.solver.values):
        row = study.sel(solver=name)
        label = _with_order(style.plain(name), float(row.order) if work == "steps" else np.nan)
        ax.plot(row[work], row.error.where(row.error > 0), label=label, **_marked(index))
    ax.set(xscale="log", yscale="log", xlabel=work, ylabel="relative error of $L(t_0)$")
    style.legend(ax)
    return ax


def balance(study: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """Generalisation against forgetting as the game grows stronger, from `analysis.balance`."""
    study, ax = _checked(study, "strength", "balance"), style.panel(ax)
    for index, current in enumerate(study.current.values):
        row = study.sel(current=current)
        x, y = row.generalisation.values, row.forgetting.values
        ax.plot(x, y, label=f"current = {current:g}", **_marked(index))
        for place in sorted({0, len(x) - 1}):
            note: Any = dict(textcoords="offset points", fontsize="small", path_effects=_HALO)
            ax.annotate(f"×{row.strength.values[place]:g}", (x[place], y[place]), (5, -9), **note)
    ax.margins(0.1)
    ax.set(xlabel="generalisation: mean loss today", ylabel="forgetting: mean remembered loss")
    factors = ", ".join(f"{strength:g}" for strength in study.strength.values)
    ax.set_title(f"The game's radii × {factors}", loc="left", fontsize="medium")
    style.legend(ax)
    return ax


def landscape(plane: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """The weights' path over contours of the cost, from `analysis.landscape`."""
    plane, ax = _checked(plane, "path", "landscape"), style.panel(ax, (6.4, 4.4))
    _contours(ax, plane["first"], plane["second"], plane.cost, f"cost $J$ at $t$ = {plane.time:g}")
    x, y = plane.path.values.T
    ax.plot(x, y, color=style.COLORS[1], linewidth=1.8, path_effects=_HALO)
    for text, place, marker in (("start", 0, "o"), ("end", -1, "s")):
        ax.plot(x[place], y[place], marker, color=style.COLORS[1], markeredgecolor="white")
        note: Any = dict(textcoords="offset points", fontsize="small", path_effects=_HALO)
        ax.annotate(text, (x[place], y[place]), (6, 5), **note)
    ax.set(xlabel="first principal direction", ylabel="second", aspect="equal")
    title = f"{style.plain(plane.policy)}: the plane holds {plane.explained:.0%} of the variance"
    ax.set_title(title, loc="left", fontsize="medium")
    return ax


def saddle(plane: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """The game's objective with each player's best answer to the other, from `analysis.saddle`."""
    plane, ax = _checked(plane, "objective", "saddle"), style.panel(ax, (6.4, 4.4))
    values, leader, follower = plane.objective.values, plane.leader.values, plane.follower.values
    _contours(ax, leader, follower, values, "objective $H$")
    top: Any = dict(clip_on=False, zorder=3, markeredgecolor="white")
    replies = follower[values.argmax(0)]
    fine = np.linspace(leader[0], leader[-1], 1001)
    answers = fine[CubicSpline(leader, values, axis=1)(fine).argmin(1)]
    ax.plot(answers, follower, label="leader's best", **style.line(0))
    ax.plot(leader, replies, "^", color=style.COLORS[1], label="follower's best", **top)
    least = values.max(0).argmin()
    star = top | dict(color=style.INK, markersize=15, label="min of max")
    ax.plot(leader[least], replies[least], "*", **star)
    ax.set(xlabel="leader's step from the given weights", ylabel="follower's move / best reply")
    style.legend(ax, loc="lower left", bbox_to_anchor=(0, 1.02), ncols=3)
    return ax


def _contours(ax: Axes, x: Any, y: Any, values: Any, label: str) -> None:
    # Only the light half of the greys, so that lines and text stay readable on top.
    low, high = float(np.min(values)), float(np.max(values))
    filled = ax.contourf(x, y, values, 14, cmap="Greys", vmin=low, vmax=2 * high - low)
    ax.contour(x, y, values, filled.levels, colors=style.GREY, linewidths=0.4, linestyles="-")
    ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=label)


def _marked(index: int) -> dict[str, Any]:
    return style.line(index) | dict(marker=style.MARKERS[index % len(style.MARKERS)], markersize=5)


def _with_order(label: str, order: float) -> str:
    return f"{label}: order {order:.2f}" if np.isfinite(order) else label


def _checked(study: Any, needs: str, source: str) -> xarray.Dataset:
    if not isinstance(study, xarray.Dataset) or needs not in study:
        raise InputError(f"This figure draws what analysis.{source} returns; got {type(study)}.")
    return study


def _named(studies: Any, needs: str, source: str) -> list[tuple[str, xarray.Dataset]]:
    several = isinstance(studies, dict) and studies
    pairs = studies.items() if several else [("", studies)]
    return [(style.plain(name), _checked(study, needs, source)) for name, study in pairs]
