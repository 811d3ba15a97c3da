"""What a search found: how the score spreads over the settings, and which of them matter."""

from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes

from . import _style as style
from ._results import dataset
from ._style import COLORS, plain

CELL = (2.9, 2.6)  # the size of one panel of `spread`
_LETTERS = 24  # that fit side by side under it


def spread(trials: xarray.Dataset, ax: Any = None) -> Any:
    """A histogram of the validation score, and a panel of it against each key that was searched.

    `ax` is one axes for each panel.
    """
    keys = searched(trials)
    axes = style.panels(ax, 1, 1 + len(keys), CELL)
    scores, good, best = trials["score"].values, trials.successful.values, trials.attrs["best"]
    label = f"validation {plain(trials.attrs['metric'])}"
    axes[0].hist(scores[good], "sturges", orientation="horizontal", color=COLORS[0], rwidth=0.9)
    axes[0].set(xlabel="trials", ylabel=label)
    style.whole_numbers(axes[0].xaxis)
    for each, key in zip(axes[1:], keys, strict=True):
        values, scale = trials[key].values, trials[key].attrs["scale"]
        if scale == "choice":
            names, places = np.unique(values, return_inverse=True)
            values = places + np.linspace(-0.2, 0.2, len(places))  # so that ties stay visible
            crowded = len(names) * max(len(str(name)) for name in names) > _LETTERS
            slant = dict(rotation=30, ha="right", rotation_mode="anchor") if crowded else {}
            each.set_xticks(range(len(names)), list(map(plain, names)), **slant)
        elif scale == "linear" and values.dtype.kind == "i":
            style.whole_numbers(each.xaxis)
        each.scatter(values[good], scores[good], 14, COLORS[0], alpha=0.7, linewidths=0)
        each.scatter(values[best], scores[best], 110, COLORS[1], marker="*", label="best")
        if not good.all():  # they have no score, so they sit on the axis
            rug: Any = dict(transform=each.get_xaxis_transform(), clip_on=False, label="failed")
            each.plot(values[~good], np.zeros((~good).sum()), "x", color=style.GREY, **rug)
        if scale == "log":
            style.logarithmic(each, "x")
        each.set(xlabel=plain(key), ylabel=label)
    style.legend(axes[1], loc="lower left", bbox_to_anchor=(0, 1), ncols=2, handlelength=1)
    return axes


def importance(trials: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """Each key's share in setting the best trials apart from the rest, by PED-ANOVA."""
    keys, ax = np.array(searched(trials)), style.panel(ax)
    order = np.argsort(shares := trials.importance.values)
    bars = ax.barh(np.arange(len(keys)), np.nan_to_num(shares[order]), 0.6, color=COLORS[0])
    ax.set_yticks(range(len(keys)), list(map(plain, keys[order])))
    ax.set(xlabel="share of importance", ylabel="key", xlim=(0, 1.08))
    title = "All trials scored alike"
    if np.isfinite(shares).all():
        ax.bar_label(bars, fmt="%.2f", padding=3, fontsize="small")
        title = f"Importance, from {trials.sizes['trial']} trials"
    style.title(ax, title)
    return ax


def searched(trials: Any) -> list[str]:
    """The keys that the search varied."""
    return dataset(trials, "importance", "It comes from experiments.search.")["key"].values.tolist()
