"""What a search found: how the score spreads over the settings, and which of them matter."""

import math
from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._errors import InputError
from ._style import COLORS, GREY, SIZE, legend, panel, panels, plain

_SMALL = (3.6, 2.8)
_COLUMNS = 3


def spread(trials: xarray.Dataset, axes: Any = None) -> Any:
    """A histogram of the validation score, and a panel of it against each key that was searched."""
    keys = _keys(trials)
    axes = panels(axes, 1, 1 + len(keys), _SMALL)
    scores, good, best = trials["score"].values, trials.successful.values, trials.attrs["best"]
    label = f"validation {plain(trials.attrs['metric'])}"
    axes[0].hist(scores[good], "sturges", orientation="horizontal", color=COLORS[0], rwidth=0.9)
    axes[0].set(xlabel="trials", ylabel=label)
    axes[0].locator_params("x", integer=True)
    for ax, key in zip(axes[1:], keys, strict=True):
        values, scale = trials[key].values, trials[key].attrs["scale"]
        if scale == "choice":
            names, places = np.unique(values, return_inverse=True)
            values = places + np.linspace(-0.2, 0.2, len(places))  # so that ties stay visible
            ax.set_xticks(range(len(names)), list(map(plain, names)))
        else:
            ax.set_xscale(scale)
        ax.scatter(values[good], scores[good], 14, COLORS[0], alpha=0.7, linewidths=0)
        ax.scatter(values[best], scores[best], 110, COLORS[1], marker="*", label="best")
        if not good.all():  # they have no score, so they sit on the axis
            rug: Any = dict(transform=ax.get_xaxis_transform(), clip_on=False, label="failed")
            ax.plot(values[~good], np.zeros((~good).sum()), "x", color=GREY, **rug)
        ax.set(xlabel=plain(key), ylabel=label)
    legend(axes[-1])
    return axes


def importance(trials: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """Each key's share in setting the best trials apart from the rest, by PED-ANOVA."""
    keys, ax = np.array(_keys(trials)), panel(ax)
    order = np.argsort(shares := trials.importance.values)
    bars = ax.barh(np.arange(len(keys)), np.nan_to_num(shares[order]), 0.6, color=COLORS[0])
    ax.set_yticks(range(len(keys)), list(map(plain, keys[order])))
    ax.set(xlabel="share of importance", ylabel="key", xlim=(0, 1.08))
    title = "All trials scored alike"
    if np.isfinite(shares).all():
        ax.bar_label(bars, fmt="%.2f", padding=3, fontsize="small")
        title = f"Importance, from {trials.sizes['trial']} trials"
    ax.set_title(title, loc="left", fontsize="medium")
    return ax


def search_figures(trials: xarray.Dataset) -> dict[str, Figure]:
    """New figures of `spread` and `importance`, made without pyplot and ready for `savefig`."""
    count = 1 + len(_keys(trials))
    rows, columns = math.ceil(count / _COLUMNS), min(count, _COLUMNS)
    sizes = dict(
        spread=(_SMALL[0] * columns, _SMALL[1] * rows), importance=(SIZE[0], 1 + 0.4 * count)
    )
    pages = {name: Figure(size, layout="constrained") for name, size in sizes.items()}
    spread(trials, [pages["spread"].add_subplot(rows, columns, i + 1) for i in range(count)])
    importance(trials, pages["importance"].subplots())
    return pages


def _keys(trials: Any) -> list[str]:
    if not isinstance(trials, xarray.Dataset) or "importance" not in trials:
        raise InputError(f"Expected the trials of a search; got {type(trials).__name__}.")
    return trials["key"].values.tolist()
