"""Scores on a sequence of tasks: one learner's in full, and several learners' compared."""

from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes

from .. import metrics
from ..dynamics import Solution
from . import _style as style
from ._results import Result, dataset, mean, over_seeds

SQUARE = (4.6, 3.8)
COMPARED = "It comes from experiments.compare."
_MOST_NUMBERS = 8  # tasks whose scores still fit in the cells
_MOST_LINES = 7  # beyond these, single tasks are drawn faintly and without names


def performance(result: Result, ax: Axes | None = None) -> Axes:
    """The test score on each task, after learning it and each later one."""
    data, ax = _with_matrix(result), style.panel(ax, SQUARE)
    metric, tasks = data.attrs.get("metric", "score"), data.sizes["task"]
    scores = np.where(np.tri(tasks, dtype=bool), mean(data["performance"]).values, np.nan)
    top, end = 1 if metric == "accuracy" else None, tasks + 0.5
    image = ax.imshow(scores, cmap="cividis", vmin=0, vmax=top, extent=(0.5, end, end, 0.5))
    ax.figure.colorbar(image, ax=ax, label=f"test {style.plain(metric)}")
    for i, j in np.argwhere(np.isfinite(scores)).tolist() if tasks <= _MOST_NUMBERS else ():
        color = style.INK if scores[i, j] > 0.55 * image.get_clim()[1] else "white"
        text = f"{scores[i, j]:{'.2f' if top else '.2g'}}"
        ax.text(j + 1, i + 1, text, ha="center", va="center", color=color, fontsize="small")
    style.whole_numbers(ax.xaxis)
    style.whole_numbers(ax.yaxis)
    ax.set(xlabel="tested on task", ylabel="after learning task")
    style.title(ax, "Performance" + over_seeds(data, band=False))
    return ax


def learning(result: Result, ax: Axes | None = None) -> Axes:
    """The test score on each task from when it is learnt, and the average over the tasks so far."""
    data, ax = _with_matrix(result), style.panel(ax)
    count, scores = data.sizes["task"], mean(data["performance"]).values
    lines = [np.c_[np.arange(task, count) + 1, scores[task:, task]] for task in range(count)]
    if count <= _MOST_LINES:
        for task, points in enumerate(lines):
            ax.plot(*points.T, label=f"task {task + 1}", **style.line(task, marked=True))
    else:  # as one line with gaps, which is far quicker than many
        points = np.concatenate([part for each in lines for part in (each, [[np.nan] * 2])])
        ax.plot(*points.T, color="#BDBDBD", linewidth=0.8, label="single tasks")
    curves = so_far(data).values
    _mean_curve(ax, curves, color=style.INK, linewidth=2.4, label="tasks so far")
    return _along_tasks(ax, "after learning task", f"test {data.attrs['metric']}", len(curves))


def learning_curves(comparison: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """Each compared learner's average performance so far, or its forecast."""
    curves, ax = dataset(comparison, "curve", COMPARED)["curve"], style.panel(ax)
    for i, name in enumerate(curves["learner"].values):
        look = style.line(i, marked=True) | dict(markevery=1 + curves.sizes["task"] // 12)
        look["markersize"] = 5.5  # in grey, shapes alone tell many learners apart
        _mean_curve(ax, curves[i].values, label=style.plain(name), **look)
    metric = comparison.attrs["metric"]
    labels = "after learning task", f"{metric}\non the tasks so far"
    if comparison.attrs["score"] == "late_forecast":
        labels = "task", f"{metric}\nbefore learning it"
    return _along_tasks(ax, *labels, curves.sizes["seed"])


def ranking(comparison: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """Each compared learner's score: its seeds, and their mean with a 95% confidence interval."""
    name = dataset(comparison, "gain", COMPARED).attrs["score"]
    ax, scores = style.panel(ax), comparison[name].values
    rows = np.arange(len(scores))
    seeds = np.column_stack([scores.ravel(), rows.repeat(scores.shape[1])])
    ax.plot(*seeds.T, "|", color="#8C8C8C", markersize=9, label="seeds")
    look: Any = dict(fmt="o", color=style.INK, capsize=2, markersize=4, label="mean")
    ax.errorbar(scores.mean(1), rows, xerr=_intervals(scores.T), **look)
    ax.set_yticks(rows, [style.plain(learner) for learner in comparison["learner"].values])
    label = f"{name.replace('_', ' ')} ({style.plain(comparison.attrs['metric'])})"
    ax.set(xlabel=label, ylabel="learner", ylim=(len(rows) - 0.5, -0.5))
    ax.grid(axis="y", color=style.FAINT, linewidth=0.5)
    style.title(ax, _seeds(scores.shape[1]))
    style.legend(ax)
    return ax


def so_far(data: xarray.Dataset) -> xarray.DataArray:
    """For each seed, the average test score on the tasks so far, after each task."""
    count = data.sizes["task"]
    matrices = data["performance"].values.reshape(-1, count, count)
    return xarray.DataArray(list(map(metrics.learning_curve, matrices)), dims=("seed", "t"))


def _with_matrix(result: Result) -> xarray.Dataset:
    if isinstance(result, Solution) and not result.has_tasks and "test" in result.scores:
        matrix = ("after_task", "task"), result.performance()  # too long to come by default
        result = result.to_xarray().assign(performance=matrix)
    return dataset(result, "performance", "It comes with tasks that have test data.")


def _intervals(scores: np.ndarray) -> Any:
    """`metrics.interval` of each column at once: it is in proportion to the standard deviation."""
    sample = np.arange(len(scores))
    return metrics.interval(sample) / sample.std() * scores.std(0) if len(scores) > 1 else np.nan


def _mean_curve(ax: Axes, curves: np.ndarray, **look: Any) -> None:
    tasks, middle, half = np.arange(curves.shape[1]) + 1, curves.mean(0), _intervals(curves)
    ax.plot(tasks, middle, **look)
    if len(curves) > 1:
        style.shade(ax, tasks, middle - half, middle + half, look["color"], alpha=0.11)


def _along_tasks(ax: Axes, xlabel: str, ylabel: str, seeds: int) -> Axes:
    style.whole_numbers(ax.xaxis)
    ax.set(xlabel=xlabel, ylabel=style.plain(ylabel))
    style.title(ax, _seeds(seeds))
    style.legend(ax)
    return ax


def _seeds(seeds: int) -> str:
    return f"Mean of {seeds} seeds, with its 95% confidence interval" if seeds > 1 else "One seed"
