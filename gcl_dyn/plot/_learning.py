"""Learning curves, of one learner and of several compared."""

from typing import Any

import numpy as np
import xarray
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import metrics
from ._series import Result, dataset
from ._style import FAINT, INK, MARKERS, SIZE, legend, line, panel, plain

_MOST_LINES = 7  # beyond these, single tasks are drawn faintly and without names


def learning(result: Result, ax: Axes | None = None) -> Axes:
    """The test score on each task from when it is learnt, and the average over the tasks so far."""
    data = dataset(result, "performance", "It comes with tasks that have test data.")
    matrices = data["performance"].values.reshape(-1, *data["performance"].shape[-2:])
    ax, tasks = panel(ax), matrices.shape[1]
    for task in range(tasks):
        named = line(task) | dict(marker=MARKERS[task % len(MARKERS)], label=f"task {task + 1}")
        style: Any = named if tasks <= _MOST_LINES else dict(color=FAINT)
        ax.plot(np.arange(task, tasks) + 1, matrices[:, task:, task].mean(0), markersize=4, **style)
    curves = np.array([metrics.learning_curve(matrix) for matrix in matrices])
    _band(ax, curves, color=INK, linewidth=2.4, label="tasks so far")
    return _along_tasks(ax, "after learning task", f"test {data.attrs['metric']}", len(curves))


def learning_curves(comparison: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """Each compared learner's average performance so far, or its forecast."""
    curves = dataset(comparison, "curve", "It comes from experiments.compare.")["curve"]
    ax, metric = panel(ax), comparison.attrs["metric"]
    for i, name in enumerate(curves["learner"].values):
        marker = MARKERS[i % len(MARKERS)] if curves.sizes["task"] <= 25 else None
        _band(ax, curves[i].values, **line(i), marker=marker, markersize=4, label=plain(name))
    labels = "after learning task", f"{metric} on the tasks so far"
    if comparison.attrs["score"] == "late_forecast":
        labels = "task", f"{metric} before learning it"
    return _along_tasks(ax, *labels, curves.sizes["seed"])


def ranking(comparison: xarray.Dataset, ax: Axes | None = None) -> Axes:
    """Each compared learner's score: its seeds, and their mean with a 95% confidence interval."""
    name = dataset(comparison, "gain", "It comes from experiments.compare.").attrs["score"]
    ax, scores = panel(ax), comparison[name].values
    rows, halves = np.arange(len(scores)), [metrics.interval(each) for each in scores]
    ax.plot(scores, np.broadcast_to(rows[:, None], scores.shape), "|", color="#A0A0A0")
    ax.errorbar(scores.mean(1), rows, xerr=halves, fmt="o", color=INK, capsize=3, markersize=4)
    ax.set_yticks(rows, [plain(learner) for learner in comparison["learner"].values])
    label = f"{name.replace('_', ' ')} ({plain(comparison.attrs['metric'])})"
    ax.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    ax.grid(axis="y", color=FAINT, linewidth=0.5)
    ax.set_title(_seeds(scores.shape[1]), loc="left", fontsize="medium")
    return ax


def comparison_figure(comparison: xarray.Dataset) -> Figure:
    """The ranking above the learning curves, ready for `savefig`."""
    heights = [1 + 0.28 * comparison.sizes["learner"], *[SIZE[1]] * ("curve" in comparison)]
    page = Figure((SIZE[0] + 1.5, sum(heights)), layout="constrained")
    axes = np.ravel(page.subplots(len(heights), height_ratios=heights))
    for draw, ax in zip((ranking, learning_curves), axes, strict=False):
        draw(comparison, ax)
    return page


def _band(ax: Axes, curves: np.ndarray, **style: Any) -> None:
    tasks, middle = np.arange(curves.shape[1]) + 1, curves.mean(0)
    half = np.array([metrics.interval(each) for each in curves.T])
    ax.plot(tasks, middle, **style)
    ax.fill_between(tasks, middle - half, middle + half, color=style["color"], alpha=0.15, lw=0)


def _along_tasks(ax: Axes, xlabel: str, ylabel: str, seeds: int) -> Axes:
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel=xlabel, ylabel=plain(ylabel))
    ax.set_title(_seeds(seeds), loc="left", fontsize="medium")
    legend(ax)
    return ax


def _seeds(seeds: int) -> str:
    return f"Mean of {seeds} seeds, with its 95% confidence interval" if seeds > 1 else "One seed"
