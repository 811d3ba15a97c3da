"""The value function, alone, beside other policies' and above the cost and the score."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes

from . import _style as style
from ._results import Result, Results, dataset, named, over_seeds
from ._series import curve, finish
from ._tasks import so_far
from ._terms import cumulated, has_jumps, terms

WIDTH = 7.2  # of the main figure, in inches


def value(result: Result, ax: Any = None) -> Any:
    """The main figure: L(t), the cost's parts, the score, and the terms if the result has them.

    `ax` is one axes for each panel, from the top; fewer axes get the first panels.
    """
    data = dataset(result)
    heights = rows(data)
    count = len(heights) if ax is None else min(np.size(ax), len(heights))
    size, ratios = (WIDTH, sum(heights.values()) / count), list(heights.values())
    axes = style.panels(ax, count, size=size, sharex=True, height_ratios=ratios)
    for draw, each in zip(heights, axes, strict=False):
        draw(data, each)
    for each in axes[:-1]:
        if each.get_shared_x_axes().joined(each, axes[-1]):
            each.label_outer()
    axes[0].figure.align_ylabels(axes)
    return axes if ax is None else ax


def rows(data: xarray.Dataset) -> dict[Callable, float]:
    """What draws each panel of the main figure, and its height in inches."""
    last = {cumulated if has_jumps(data) else terms: 3.0} if "value_rate" in data else {}
    return {policies: 1.7, _cost: 1.7, _score: 1.7, **last}


def policies(results: Results, ax: Axes | None = None) -> Axes:
    """The values of several policies, with L* in black. They must share an evaluation cost.

    Give a list of results, a dictionary of them by name, or one that holds `compared_value`.
    """
    given, curves = named(results), []
    for name, data in given:
        policy = data.attrs.get("policy", "a policy")
        curves.append((policy, name or _whose(policy), data["value"]))
        for other in map(str, data["compared"].values) if "compared_value" in data else ():
            series = data["compared_value"].sel(compared=other).dropna("compared_t", how="all")
            curves.append((other, _whose(other), series))

    ax, first, alone = style.panel(ax), given[0][1], len(curves) == 1
    for i, (policy, label, series) in enumerate(curves):
        best = dict(color=style.INK, linewidth=1.2) if policy.startswith("Optimal") else {}
        curve(ax, series, i, label=None if alone else label, **best)
    policy, label, _ = curves[0]
    title = "Value of each policy"
    if alone:
        title = f"Optimal value: {label}" if policy.startswith("Optimal") else f"Value of {label}"
    star = "*" * (alone and policy == "Optimal")
    return finish(ax, first, f"cost to go L{star}(t)", title + over_seeds(first))


def _whose(policy: str) -> str:
    """A policy's name for a legend. Only Optimal's value is L*."""
    for name, shown in (("Optimal (upper bound)", "upper bound on L*"), ("Optimal", "L*")):
        if policy.startswith(name):
            return shown + style.plain(policy.removeprefix(name))
    return style.plain(policy)


def _cost(data: xarray.Dataset, ax: Axes) -> None:
    curve(ax, data["cost"], 0, color=style.INK, label="total J")
    for i, part in enumerate(("generalisation", "forgetting"), 1):
        if data[part].values.any():
            curve(ax, data[part], i, label=part)
    ridge = data["cost"] - data["generalisation"] - data["forgetting"]
    if ridge.max() > 1e-3 * data["cost"].max():
        curve(ax, ridge, 3, color=style.GREY, label="ridge")
    finish(ax, data, "cost", f"Cost under {style.plain(data.attrs.get('policy', 'the policy'))}")


def _score(data: xarray.Dataset, ax: Axes) -> None:
    # Both the graph and the weights stand still up to each save time, so the score does too.
    held = data.attrs.get("hold") and data.attrs.get("side") == "left"
    shown = np.arange(data.sizes["t"])
    if held and len(shown) > 1 and data["t"][0] == data["breakpoints"][0]:
        shown[0] = 1  # the untrained score lasts no time, and would flatten the others
    for i, split in enumerate(("test", "validation", "train")):
        if f"{split}_score" in data:
            score = data[f"{split}_score"].isel(t=shown).assign_coords(t=data["t"])
            curve(ax, score, i, drawstyle="steps-pre" if held else "default", label=split)
    if "performance" in data and data.sizes["task"] > 1:
        average = so_far(data).assign_coords(t=data["breakpoints"].values[1:])
        curve(ax, average, 3, color=style.INK, label="test, tasks so far")
    finish(ax, data, style.plain(data.attrs.get("metric", "score")), "Score on the current graph")
