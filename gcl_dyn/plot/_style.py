"""What all figures share. Nothing here touches Matplotlib's global settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from .._errors import InputError

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442")
# Each colour comes with its own dashes, hatch and marker, for print in grey.
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 1)))
HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx", "||||", "----")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
INK, GREY, FAINT = "#1A1A1A", "#6E6E6E", "#D9D9D9"
SIZE = (6.4, 3.6)  # of one panel, in inches
_DAY = 86400.0


def line(index: int) -> dict[str, Any]:
    """The colour and dashes of a panel's `index`th line."""
    # The dashes slip by one on each round of the colours, so that no two lines look alike.
    dashes = DASHES[(index + index // len(COLORS)) % len(DASHES)]
    return dict(color=COLORS[index % len(COLORS)], linestyle=dashes, linewidth=1.6)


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


def legend(ax: Axes, **options: Any) -> None:
    """A legend of the labelled artists, if any. By default it stands beside the axes."""
    if ax.get_legend_handles_labels()[0]:
        beside = {} if "loc" in options else dict(loc="upper left", bbox_to_anchor=(1.0, 1.0))
        ax.legend(**dict(frameon=False, fontsize="small", handlelength=2.6) | beside | options)


def time_axis(ax: Axes, clock: Mapping[str, Any]) -> None:
    """Label the x axis, which stays in the data's own time, with dates if the data have them.

    `clock` is a result's attributes: `time_unit`, and for dated data `date`, `seconds_per_unit`
    and `time_origin`, the time that `date` names.
    """
    if "date" not in clock:
        unit = plain(clock.get("time_unit", "task time"))
        ax.set_xlabel(f"{unit} $t$" if unit == "task time" else f"time $t$ ({unit})")
        return
    days = clock["seconds_per_unit"] / _DAY
    zero = dates.date2num(np.datetime64(clock["date"])) - clock.get("time_origin", 0.0) * days
    locator = _DateLocator(float(zero), days)
    ax.xaxis.set(major_locator=locator, major_formatter=_DateFormatter(locator))
    ax.set_xlabel("date")


class _DateLocator(ticker.Locator):
    """Round dates, on an axis whose unit is `days` days and whose 0 is the date number `zero`."""

    def __init__(self, zero: float, days: float) -> None:
        self.zero, self.days = zero, days
        self.calendar = dates.AutoDateLocator(tz="UTC", minticks=3, maxticks=8)

    def __call__(self) -> Any:
        return self.tick_values(*self.axis.get_view_interval())  # pyright: ignore

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ends: Any = dates.num2date(self.zero + self.days * np.sort([vmin, vmax]), "UTC")
        return (np.asarray(self.calendar.tick_values(*ends)) - self.zero) / self.days


class _DateFormatter(dates.ConciseDateFormatter):
    def __init__(self, locator: _DateLocator) -> None:
        super().__init__(locator.calendar, tz="UTC")
        self.zero, self.days = locator.zero, locator.days

    def format_ticks(self, values: Any) -> list[str]:
        return super().format_ticks([self.zero + self.days * value for value in values])

    def format_data_short(self, value: float) -> str:
        return super().format_data_short(self.zero + self.days * value)
