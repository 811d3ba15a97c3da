"""What all figures share. Nothing here touches Matplotlib's global settings.

Symbols are Unicode, since Matplotlib's parser of mathematics is slow to start.
"""

import math
from typing import Any

import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from .._errors import InputError

# Okabe and Ito's colours, which colour-blind readers can tell apart. Their yellow is too pale.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
INK, GREY, FAINT = "#1A1A1A", "#6E6E6E", "#D9D9D9"
SIZE = (6.4, 3.6)  # of one panel, in inches
HALO = [patheffects.withStroke(linewidth=3, foreground="white")]
FEW = 25  # so few points are marked, since the lines between them are not data
# For print in grey. The lengths have no common factor, so the combinations seldom repeat.
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "os^DvPX"
_LEGEND_ROW = 0.2  # inches


def line(index: int, marked: bool = False) -> dict[str, Any]:
    """The colour, dashes and marker of a panel's `index`th line, as keywords of `Axes.plot`."""
    look = dict(color=COLORS[index % len(COLORS)], linestyle=_DASHES[index % len(_DASHES)])
    marker = _MARKERS[index % len(_MARKERS)]
    return look | dict(linewidth=1.6, marker=marker if marked else "", markersize=4.5)


def plain(text: Any) -> str:
    """A user's text, safe from being read as mathematics."""
    return str(text).replace("$", r"\$")


def panel(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The given axes, or those of a new figure, in the common look."""
    return panels(None if ax is None else [ax], size=size)[0]


def panels(
    axes: Any, rows: int = 1, columns: int = 1, size: tuple[float, float] = SIZE, **options: Any
) -> Any:
    """The given axes, or a new figure's, as a flat array. `size` is that of one panel."""
    if axes is None:
        from matplotlib import pyplot  # it picks a backend, which given axes do not need

        whole = size[0] * columns, size[1] * rows
        axes = pyplot.subplots(rows, columns, figsize=whole, layout="constrained", **options)[1]
    axes = np.ravel(np.asarray(axes, dtype=object))
    if len(axes) != rows * columns or not all(isinstance(ax, Axes) for ax in axes):
        raise InputError(f"This figure needs {rows * columns} Matplotlib axes; got {list(axes)}.")
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium", y=1)  # finding a place for it is slow
    ax.yaxis.get_offset_text().set_horizontalalignment("right")  # out of its way


def legend(ax: Axes, **options: Any) -> None:
    """A legend of the labelled artists, if any. By default it stands beside the axes."""
    if entries := len(ax.get_legend_handles_labels()[0]):
        rows = max(8, int(ax.bbox.height / ax.figure.dpi / _LEGEND_ROW))
        beside = dict(loc="upper left", bbox_to_anchor=(1, 1), ncols=math.ceil(entries / rows))
        ax.legend(**dict(frameon=False, fontsize="small", handlelength=3.2) | beside | options)


def zero(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=1.5)


def shade(ax: Axes, x: Any, low: Any, high: Any, color: str, **options: Any) -> None:
    """A band around a line."""
    look: Any = dict(color=color, alpha=0.18, linewidth=0) | options
    ax.fill_between(x, low, high, **look)


def note(ax: Axes, text: str, point: Any, offset: tuple[float, float]) -> None:
    """A word whose middle is `offset` points from `point`."""
    look: Any = dict(ha="center", va="center", fontsize="small", path_effects=HALO)
    ax.annotate(text, tuple(point), offset, textcoords="offset points", **look)


def whole_numbers(axis: Axis) -> None:
    steps: Any = dict(steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    axis.set_major_locator(ticker.MaxNLocator("auto", **steps))


def logarithmic(ax: Axes, which: str = "xy") -> None:
    """Scales whose ticks can be read however little they span. Call it after drawing."""
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = getattr(ax, f"{name}axis")
        decades = np.ptp(np.log10(axis.get_view_interval()))
        if decades < 2.5:
            room = 0.6 * axis.get_tick_space()
            subs = next((subs for subs in ((1, 2, 5), (1, 3)) if len(subs) * decades < room), (1,))
            even = ticker.MaxNLocator(int(np.clip(room, 2, 5)), steps=[1, 2, 5, 10])
            axis.set_major_locator(ticker.LogLocator(subs=subs) if decades > 0.8 else even)
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
            axis.set_minor_formatter(ticker.NullFormatter())
