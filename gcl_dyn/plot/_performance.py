"""The performance matrix."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from ..dynamics import Solution
from ._series import Result, dataset, mean, over_seeds
from ._style import INK, panel, plain

SQUARE = (4.6, 3.8)
_MOST_NUMBERS = 8  # tasks whose scores still fit in the cells


def performance(result: Result, ax: Axes | None = None) -> Axes:
    """The test score on each task, after learning it and each later one."""
    if isinstance(result, Solution) and not result.has_tasks:  # or else it comes by default
        matrix = ("after_task", "task"), result.performance()
        result = result.to_xarray().assign(performance=matrix)
    data = dataset(result, "performance", "It comes with tasks that have test data.")
    ax, metric = panel(ax, SQUARE), data.attrs.get("metric", "score")
    scores, tasks = mean(data["performance"]).values, data.sizes["task"]
    scores = np.where(np.tri(tasks, dtype=bool), scores, np.nan)
    top, end = 1 if metric == "accuracy" else None, tasks + 0.5
    image = ax.imshow(scores, cmap="cividis", vmin=0, vmax=top, extent=(0.5, end, end, 0.5))
    ax.figure.colorbar(image, ax=ax, label=f"test {plain(metric)}")
    for i, j in np.argwhere(np.isfinite(scores) & (tasks <= _MOST_NUMBERS)):
        color = INK if scores[i, j] > 0.55 * image.get_clim()[1] else "white"
        text = f"{scores[i, j]:{'.2f' if top else '.2g'}}"
        ax.text(j + 1, i + 1, text, ha="center", va="center", color=color, fontsize="small")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="tested on task", ylabel="after learning task")
    ax.set_title("Performance" + over_seeds(data, band=False), loc="left", fontsize="medium")
    return ax
