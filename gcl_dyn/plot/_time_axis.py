"""The axis of time, which stays in the data's own unit and shows dates if the data have them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from ._style import plain

_DAY = 86400.0


def time_axis(ax: Axes, clock: Mapping[str, Any]) -> None:
    """Label the x axis.

    `clock` is a result's attributes: `time_unit`, and for dated data `date`, `seconds_per_unit`
    and `time_origin`, the time that `date` names.
    """
    if "date" not in clock:
        unit = plain(clock.get("time_unit", "task time"))
        ax.set_xlabel(f"{unit} t" if unit == "task time" else f"time t ({unit})")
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
