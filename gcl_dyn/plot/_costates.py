"""The graph, coloured by what each vertex or edge does to the value."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from .. import dynamics
from .._errors import InputError, choice, count, number
from ..dynamics import Solution
from ..graphs import SOURCES
from . import _style as style
from ._layout import layout
from ._value import policies

_SYMBOLS = dict(features="x", edges="φ", vertices="m", targets="y")
_EDGES_A_PATH = 200  # Agg slows down on longer paths, and refuses very long ones


def costates(
    solution: Solution,
    t: float | None = None,
    source: str = "features",
    ax: Axes | None = None,
    *,
    kind: str = "costate",
    positions: Any = None,
    found: dict[str, np.ndarray] | None = None,
) -> Axes:
    """The graph at the save time nearest to `t`, by default the first.

    `source` is `"features"`, `"edges"`, `"vertices"` or `"targets"`. `kind` is its `"costate"` (a
    norm, where that is a vector), or each part of its `"term"` or `"jump"`. Negative values are
    triangles that point down, or dashed edges. Size shows presence, and width an edge's weight.
    `positions` is (vertices, 2). `found` is `gcl_dyn.costates(solution)`, if it is at hand.
    """
    values, label = _values(solution, source, kind, found)
    process = solution.recipe.process
    t = solution.t[0] if t is None else number("t", t, process.t0, process.t1)
    index, ax = int(np.abs(solution.t - t).argmin()), style.panel(ax, (5.6, 4.6))
    _painter(ax, solution, source, values[index], label, positions)(index, values[index])
    return ax


def animation(
    solution: Solution,
    source: str = "features",
    ax: Any = None,
    *,
    kind: str = "costate",
    positions: Any = None,
    found: dict[str, np.ndarray] | None = None,
    frames: int = 60,
) -> FuncAnimation:
    """`costates` beside L(t), at up to `frames` of the save times. `ax` is a pair of axes.

    Keep the result while it plays, or call its `save("graph.gif")`.
    """
    values, label = _values(solution, source, kind, found)
    graph, value = style.panels(ax, 1, 2, (5.0, 4.0))
    paint = _painter(graph, solution, source, values, label, positions)
    policies(solution, value)
    times = solution.recipe.process.outline.clock.origin + np.asarray(solution.t)
    heights = np.asarray(solution.value)
    (dot,) = value.plot(times[:1], heights[:1], "o", color=style.INK, clip_on=False)

    def show(index: Any) -> list:
        dot.set_data(times[index, None], heights[index, None])
        return [dot, *paint(index, values[index])]

    shown = np.unique(np.linspace(0, len(times) - 1, count("frames", frames)).round().astype(int))
    return FuncAnimation(graph.figure, show, shown, interval=100)


def _values(solution: Any, source: str, kind: str, found: Any) -> tuple[np.ndarray, str]:
    """One number for each save time and each vertex or edge, and its name."""
    if not isinstance(solution, Solution):
        raise InputError(f"This figure needs a Solution; got {type(solution).__name__}.")
    field = SOURCES[choice("source", source, SOURCES)][0]
    choice("kind", kind, ("costate", "term", "jump"))
    found = dynamics.costates(solution) if found is None else found
    name = f"costate_{field}" if kind == "costate" else f"local_{kind}_{source}"
    if name not in found:
        raise InputError(f"There is no {name} (sparse features have none); pick another source.")
    values, derivative = np.asarray(found[name]), f"∂L/∂{_SYMBOLS[source]}"
    if values.ndim == 3:
        return np.linalg.norm(values, axis=2), f"‖{derivative}‖"
    return values, derivative if kind == "costate" else f"part of {kind}_{source}"


def _painter(
    ax: Axes, solution: Solution, source: str, scale: np.ndarray, label: str, positions: Any
) -> Callable[[int, np.ndarray], list]:
    """Set up for values like `scale`. The result draws one save time in place of the last."""
    process, drawn = solution.recipe.process, []
    places = layout(process.topology, positions)
    ends = np.asarray(process.topology.senders), np.asarray(process.topology.receivers)
    # Each direction gets the half next to its receiver, so that the two never hide each other.
    lines = np.stack([(places[ends[0]] + places[ends[1]]) / 2, places[ends[1]]], 1)
    limit, signed = float(np.abs(scale).max(initial=0)) or 1.0, bool((scale < 0).any())
    colours = ScalarMappable(
        Normalize(-limit * signed, limit), "coolwarm" if signed else "cividis_r"
    )
    key = f" ({'dashed' if source == 'edges' else 'pointing down'} if negative)"
    ax.figure.colorbar(colours, ax=ax, label=label + key * signed, shrink=0.8)
    ax.update_datalim(places)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    area = np.clip(5000 / len(places), 4, 120) * (0.25 if source == "edges" else 1)

    def paint(index: int, values: np.ndarray) -> list:
        while drawn:
            drawn.pop().remove()
        graph: Any = process.graph(solution.t[index])
        present = np.asarray(graph.nodes["present"])
        weights = np.asarray(graph.edges["phi"]) * present[ends[0]] * present[ends[1]]
        widths, tints = weights / (weights.max(initial=0) or 1), colours.to_rgba(values)
        if source == "edges":
            # An edge without weight can still matter, so strong values stay visible.
            widths = 2 * np.maximum(widths, np.abs(values) / limit)
            for dashes, which in (("-", values >= 0), ((0, (2, 1)), values < 0)):
                drawn.append(_edges(ax, lines[which], widths[which], tints[which], dashes))
            values, tints = np.zeros(len(places)), np.ones((len(places), 4))
        else:
            drawn.append(_edges(ax, lines, 0.6 * widths, np.full((len(lines), 4), 0.45), "-"))
        shapes = ("v", values < 0), ("o", values == 0), ("^" if signed else "o", values > 0)
        for marker, which in shapes:
            dots: Any = dict(marker=marker, edgecolors=style.INK, linewidths=0.4)
            sizes = area * (0.1 + 0.9 * present[which])
            drawn.append(ax.scatter(*places[which].T, s=sizes, c=tints[which], zorder=2, **dots))
        time = process.outline.clock.origin + solution.t[index]
        style.title(ax, f"t = {round(time, 3):.15g}")
        return drawn

    return paint


def _edges(ax: Axes, lines: Any, widths: Any, tints: Any, dashes: Any) -> LineCollection:
    """Edges that look alike are one path with gaps, since Matplotlib is slow with many paths."""
    looks = np.column_stack([np.round(widths * 20), np.round(tints * 63)]).astype(int)
    codes: Any = np.ravel_multi_index(looks.T, (64,) * 5)
    order = np.argsort(codes)[(looks[:, 0] == 0).sum() :]  # without the invisible ones
    starts = np.unique(codes[order], return_index=True)[1]
    starts = np.union1d(starts, np.arange(0, len(order), _EDGES_A_PATH))
    points = np.pad(lines[order], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    first = order[starts]
    look: Any = dict(linewidths=widths[first], colors=tints[first], linestyles=dashes, zorder=1)
    paths = LineCollection(np.split(points, 3 * starts)[1:], **look)
    ax.add_collection(paths, autolim=False)
    return paths
