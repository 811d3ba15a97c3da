"""The curves that `gcl_dyn.analysis` measures. Most take one study, or several by name."""

from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes

from .._errors import choice
from . import _style as style
from ._results import Results, dataset, named
from ._series import finish

_LABELS = dict(
    value="cost to go L(t)",
    cost="cost J",
    gap="gap to the best reply / its gain",
    residual="leader's residual",
    mean_squared_gradient="mean squared gradient",
)


def regret(studies: Results, ax: Axes | None = None) -> Axes:
    """The regret paid so far, from `analysis.regret`."""
    given, ax = named(studies, "accrued", "It comes from analysis.regret."), style.panel(ax)
    for index, (name, data) in enumerate(given):
        total = f"{'' if data.exact else 'at least '}{data.total:.3g}"
        label = f"{name or style.plain(data.policy)}: {total}"
        ax.plot(data.t, data.accrued, label=label, **style.line(index))
    style.zero(ax)
    first = given[0][1]
    return finish(ax, first, "regret so far", f"Regret against L* (effort {first.effort:g})")


def bands(studies: Results, ax: Axes | None = None) -> Axes:
    """The mean, its confidence interval and the spread of the paths, from `analysis.bands`."""
    given, ax = named(studies, "mean_low", "It comes from analysis.bands."), style.panel(ax)
    shades = {"of the paths": ("", 0.13), "interval of the mean": ("mean_", 0.4)}
    for index, (name, data) in enumerate(given):
        look = style.line(index)
        ax.plot(data.t, data["mean"], label=name or "mean", **look)
        for of, alpha in shades.values():
            style.shade(ax, data.t, data[f"{of}low"], data[f"{of}high"], look["color"], alpha=alpha)
    first, key = given[0][1], style.GREY if len(given) > 1 else style.COLORS[0]
    for text, (_, alpha) in shades.items():
        style.shade(ax, [], [], [], key, alpha=alpha, label=f"{first.level:.0%} {text}")
    label = _LABELS.get(first.series, style.plain(first.series).replace("_", " "))
    if first.attrs.get("paired"):
        style.zero(ax)
        return finish(ax, first, f"difference in {label}", f"{first.members} pairs of paths")
    return finish(ax, first, label, f"{first.members} sample paths")


def convergence(studies: Results, name: str | None = None, ax: Axes | None = None) -> Axes:
    """A residual against the steps, from `analysis.ascent_convergence` or `descent_convergence`.

    `name` picks the residual, by default the study's first. Hollow points are at rounding level.
    """
    fix = "It comes from analysis.ascent_convergence or descent_convergence."
    first = named(studies, "steps", fix)[0][1]
    name = choice("name", name or next(iter(first)), [str(key) for key in first])
    given, ax = named(studies, name, "Draw each player's studies apart."), style.panel(ax)
    for index, (label, data) in enumerate(given):
        series, look = data[name], style.line(index, marked=True)
        label = label or (f"batches of {data.batch_size}" if data.batch_size else "full batch")
        shown, rounded = np.maximum(series.values, series.floor), series.values <= series.floor
        ax.plot(data.steps, shown, label=_with_order(label, series.order), **look)
        hollow: Any = look | dict(linestyle="", markerfacecolor="white")
        ax.plot(data.steps[rounded], shown[rounded], **hollow)
    ax.set(xlabel=f"{first.player} steps", ylabel=_LABELS[name])
    style.logarithmic(ax)
    style.legend(ax)
    return ax


def work_precision(study: xarray.Dataset, work: str = "seconds", ax: Axes | None = None) -> Axes:
    """Error against `"seconds"` or `"steps"`, from `analysis.work_precision`."""
    study = dataset(study, "seconds", "It comes from analysis.work_precision.")
    work, ax = choice("work", work, ("seconds", "steps")), style.panel(ax)
    for index, name in enumerate(study.solver.values):
        row, look = study.sel(solver=name), style.line(index, marked=True)
        label = _with_order(style.plain(name), float(row.order) if work == "steps" else np.nan)
        ax.plot(row[work], row.error.where(row.error > 0), label=label, **look)
    ax.set(xlabel=work, ylabel="relative error of L(t₀)")
    style.logarithmic(ax)
    style.legend(ax)
    return ax


def balance(study: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """Generalisation against forgetting as the game grows stronger, from `analysis.balance`."""
    study, ax = dataset(study, "strength", "It comes from analysis.balance."), style.panel(ax)
    for index, current in enumerate(study.current.values):
        row = study.sel(current=current)
        points = np.column_stack([row.generalisation, row.forgetting])
        ax.plot(*points.T, label=f"current = {current:g}", **style.line(index, marked=True))
        style.note(ax, f"×{row.strength.values[-1]:g}", points[-1], (0, 10))
    ax.margins(0.1)
    ax.set(xlabel="generalisation: mean loss today", ylabel="forgetting: mean remembered loss")
    factors = ", ".join(f"{strength:g}" for strength in study.strength.values)
    style.title(ax, f"The game's radii × {factors}")
    style.legend(ax)
    return ax


def _with_order(label: str, order: float) -> str:
    return f"{label}: order {order:.2f}" if np.isfinite(order) else label
