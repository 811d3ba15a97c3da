"""Figures that describe a process. Each takes the process, or what was measured from it."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from .. import processes
from ..processes import AbstractProcess, Clock, Description, Drift, TimeCurve
from . import _style as style
from ._time_axis import time_axis


def drift(source: AbstractProcess | Drift, ax: Axes | None = None) -> Axes:
    """How far each source of change has moved. Slopes are drift rates, and steps are jumps."""
    found = source if isinstance(source, Drift) else processes.drift(source)
    ax = style.panel(ax)
    for index, (name, distance) in enumerate(found.distances.items()):
        label = f"{name}: {found.rates[name]:.2g}"
        ax.plot(found.clock.origin + found.t, distance, label=label, **style.line(index))
    ax.set_ylabel("distance moved / own size")
    _time_axis(ax, found.clock)
    style.legend(ax, title="mean rate", title_fontsize="small", alignment="left")
    return ax


def densification(source: AbstractProcess | Description, ax: Axes | None = None) -> Axes:
    """Edges against vertices on logarithmic axes, with the fitted power law."""
    found, ax = _described(source), style.panel(ax)
    some = (found.vertices > 0) & (found.edges > 0)
    vertices, edges = found.vertices[some], found.edges[some]
    ax.plot(vertices, edges, "o", color=style.COLORS[0], markersize=4, label="graphs", zorder=3)
    if np.isfinite(exponent := found.densification_exponent):
        ends = np.array([vertices.min(), vertices.max()])
        fit = np.exp(np.mean(np.log(edges) - exponent * np.log(vertices))) * ends**exponent
        ax.plot(ends, fit, label=f"exponent {exponent:.2f}", **style.line(1))
        ax.plot(ends, fit[0] * ends / ends[0], ":", color=style.GREY, label="constant mean degree")
    if some.any():
        style.logarithmic(ax)
    ax.set(xlabel="vertices", ylabel="edges")
    style.legend(ax)
    return ax


def degrees(source: AbstractProcess | Description, ax: Axes | None = None) -> Axes:
    """The distribution of degrees over time. The axis turns logarithmic above 1 if hubs need it."""
    found, ax = _described(source), style.panel(ax)
    t, (_, lower, median, upper, greatest) = found.clock.origin + found.t, found.degree_quantiles.T
    ax.fill_between(t, lower, upper, color=style.FAINT, linewidth=0, label="middle half")
    series = dict(mean=found.mean_degree, median=median, greatest=greatest)
    for index, (label, values) in enumerate(series.items()):
        ax.plot(t, values, label=label, clip_on=False, **style.line(index, len(t) <= style.FEW))
    if (greatest > 10 * np.maximum(found.mean_degree, 1)).any():
        ax.set_yscale("symlog", linthresh=1, linscale=0.3)
        ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    ax.set_ylabel("degree")
    ax.set_ylim(bottom=0)
    _time_axis(ax, found.clock)
    style.legend(ax)
    return ax


def homophily(source: AbstractProcess | Description, ax: Axes | None = None) -> Axes:
    """How alike the targets at the two ends of an edge are, over time."""
    found, ax = _described(source), style.panel(ax)
    t, gaps = found.clock.origin + found.t, bool(np.isnan(found.homophily).any())
    ax.plot(t, found.homophily, **style.line(0, len(t) <= style.FEW or gaps))
    if found.classes:
        ax.set(ylabel="share of edges within a class", ylim=(-0.02, 1.02))
    else:
        ax.set(ylabel="correlation of targets across edges", ylim=(-1.04, 1.04))
        style.zero(ax)
    _time_axis(ax, found.clock)
    return ax


def time_curve(source: AbstractProcess | TimeCurve, ax: Axes | None = None) -> Axes:
    """The graphs as points joined in time order. A loop is a return, and a long stride a jump."""
    curve = source if isinstance(source, TimeCurve) else processes.time_curve(source)
    ax, (x, y) = style.panel(ax), curve.points.T
    ax.plot(x, y, color=style.GREY, linewidth=0.8, zorder=1)
    # Later points are smaller, so that a return does not hide the first visit.
    sizes, t = np.linspace(70, 14, len(x)), curve.clock.origin + curve.t
    dots = ax.scatter(
        x, y, sizes, t, cmap="cividis", edgecolors=style.INK, linewidths=0.4, zorder=2
    )
    for text, index, side in (("start", 0, -1), ("end", -1, 1)):
        style.note(ax, text, curve.points[index], (0, 12 * side))
    ax.set(xlabel=f"first axis (the plane keeps {curve.explained:.0%})", ylabel="second axis")
    # The limits are set here, since any that are set after the layout can push a label out.
    reach = 0.65 * max(np.ptp(x) / 2, np.ptp(y)) or 1.0
    across, up = (curve.points.min(0) + curve.points.max(0)) / 2
    ax.set(xlim=(across - 2 * reach, across + 2 * reach), ylim=(up - reach, up + reach), aspect=1)
    bar = ax.figure.colorbar(dots, ax=ax, location="top", aspect=40, shrink=0.8)
    _time_axis(bar.ax, curve.clock)
    return ax


def _described(source: AbstractProcess | Description) -> Description:
    return source if isinstance(source, Description) else processes.describe(source)


def _time_axis(ax: Axes, clock: Clock) -> None:
    attributes = dict(time_unit=clock.unit, time_origin=clock.origin)
    dated = dict(date=clock.date, seconds_per_unit=clock.seconds) if clock.date else {}
    time_axis(ax, attributes | dated)
