"""The value function, alone, beside other policies' and above the cost and the score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes

from .._errors import InputError
from ._series import Result, curve, dataset, finish, over_seeds, whose
from ._style import GREY, INK, MARKERS, line, panel, panels, plain
from ._terms import cumulated, has_jumps, terms

ROW = (7.2, 1.9)  # the size of one panel of the main figure


def value(result: Result, ax: Any = None) -> Any:
    """The main figure: L(t), the cost's parts, the score, and the terms if the result has them.

    `ax` is one axes for each panel, from the top; fewer axes get the first panels.
    """
    data = dataset(result)
    drawers = rows(data)
    count = len(drawers) if ax is None else min(np.size(ax), len(drawers))
    axes = panels(ax, count, size=ROW, sharex=True)
    for draw, each in zip(drawers, axes, strict=False):
        draw(data, each)
    for each in axes[:-1]:
        if each.get_shared_x_axes().joined(each, axes[-1]) and not each.get_xticklabels():
            each.set_xlabel("")
    axes[0].figure.align_ylabels(axes)
    return axes if ax is None else ax


def rows(data: xarray.Dataset) -> list[Any]:
    """What draws each panel of the main figure."""
    last = [cumulated if has_jumps(data) else terms] if "value_rate" in data else []
    return [policies, _cost, _score, *last]


def policies(
    results: Result | Sequence[Result] | Mapping[str, Result], ax: Axes | None = None
) -> Axes:
    """The values of several policies, with L* in black. They must share an evaluation cost.

    Give a list of results, a dictionary of them by name, or one that holds `compared_value`.
    """
    if not isinstance(results, dict | list | tuple):
        results = [results]  # pyright: ignore[reportAssignmentType]
    given: Any = results.items() if isinstance(results, dict) else ((None, r) for r in results)  # pyright: ignore
    named = [(name, dataset(result)) for name, result in given]
    if not named:
        raise InputError("policies needs at least one result.")
    curves = []
    for name, data in named:
        policy = data.attrs.get("policy", "a policy")
        curves.append((policy, whose(policy) if name is None else plain(name), data["value"]))
        for other in data["compared"].values if "compared_value" in data else ():
            series = data["compared_value"].sel(compared=other).dropna("compared_t", how="all")
            curves.append((str(other), whose(other), series))

    ax, first = panel(ax), named[0][1]
    for i, (policy, label, series) in enumerate(curves):
        best = dict(color=INK, linewidth=1.2) if policy.startswith("Optimal") else {}
        marker = MARKERS[i % len(MARKERS)]
        curve(ax, series, marker, **line(i) | best, label=label if len(curves) > 1 else None)
    policy, label, _ = curves[0]
    title = "Value of each policy"
    if len(curves) == 1:
        title = f"Optimal value: {label}" if policy.startswith("Optimal") else f"Value of {label}"
    star = "^*" * (len(curves) == 1 and policy == "Optimal")
    return finish(ax, first, f"cost to go $L{star}(t)$", title + over_seeds(first))


def _cost(data: xarray.Dataset, ax: Axes) -> None:
    curve(ax, data["cost"], MARKERS[0], color=INK, linewidth=1.6, label="total $J$")
    for i, part in enumerate(("generalisation", "forgetting"), 1):
        if data[part].any():
            curve(ax, data[part], MARKERS[i], **line(i), label=part)
    ridge = data["cost"] - data["generalisation"] - data["forgetting"]
    if ridge.max() > 1e-3 * data["cost"].max():
        curve(ax, ridge, MARKERS[3], color=GREY, linestyle=":", linewidth=1.4, label="ridge")
    finish(ax, data, "cost", f"Cost under {plain(data.attrs.get('policy', 'the policy'))}")


def _score(data: xarray.Dataset, ax: Axes) -> None:
    # Both the graph and the weights stand still up to each save time, so the score does too.
    held = data.attrs.get("hold") and data.attrs.get("side") == "left"
    for i, split in enumerate(("test", "validation", "train")):
        if f"{split}_score" in data:
            style = line(i) | dict(drawstyle="steps-pre" if held else "default", label=split)
            curve(ax, data[f"{split}_score"], MARKERS[i], **style)
    title = "Score on the current graph"
    if "performance" in data and data.sizes["task"] > 1:
        learned = np.tri(data.sizes["task"], dtype=bool)
        so_far = data["performance"].where(learned).mean("task")
        so_far = so_far.assign_coords(after_task=data["breakpoints"].values[1:])
        curve(ax, so_far, MARKERS[3], color=INK, linewidth=1.0, label="test, tasks so far")
    finish(ax, data, plain(data.attrs.get("metric", "score")), title)
