"""The planes that `gcl_dyn.analysis` cuts through the cost and the game, as contours."""

from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes
from scipy.interpolate import CubicSpline

from . import _style as style
from ._results import dataset

_SIZE = (6.4, 4.4)


def landscape(plane: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """The weights' path over contours of the cost, from `analysis.landscape`."""
    plane, ax = dataset(plane, "path", "It comes from analysis.landscape."), style.panel(ax, _SIZE)
    _contours(ax, plane["first"], plane["second"], plane.cost, f"cost J at t = {plane.time:g}")
    path, color = plane.path.values, style.COLORS[1]
    ax.plot(*path.T, color=color, linewidth=1.8, path_effects=style.HALO)
    for text, point, marker in (("start", path[0], "o"), ("end", path[-1], "s")):
        ax.plot(*point, marker, color=color, markeredgecolor="white")
        style.note(ax, text, point, (0, 11))
    ax.set(xlabel="first principal direction", ylabel="second direction", aspect="equal")
    share = f"the plane holds {plane.explained:.0%} of the variance"
    style.title(ax, f"{style.plain(plane.policy)}: {share}")
    return ax


def saddle(plane: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """The game's objective with each player's best answer to the other, from `analysis.saddle`."""
    plane = dataset(plane, "objective", "It comes from analysis.saddle.")
    ax = style.panel(ax, _SIZE)
    values, leader, follower = plane.objective.values, plane.leader.values, plane.follower.values
    _contours(ax, leader, follower, values, "objective H")
    top: Any = dict(clip_on=False, zorder=3, markeredgecolor="white")
    replies = follower[values.argmax(0)]
    fine = np.linspace(leader[0], leader[-1], 1001)
    answers = fine[CubicSpline(leader, values, axis=1)(fine).argmin(1)]
    ax.plot(answers, follower, label="leader's best", clip_on=False, zorder=3, **style.line(0))
    ax.plot(leader, replies, "^", color=style.COLORS[1], label="follower's best", **top)
    least = values.max(0).argmin()
    label = "min of max" + ", here or beyond" * (least in (0, len(leader) - 1))
    star = top | dict(color=style.INK, markersize=15, label=label)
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
