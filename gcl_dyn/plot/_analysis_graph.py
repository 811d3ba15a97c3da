"""The graph, coloured by what each vertex or edge does to the value."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.spatial.distance
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from .. import dynamics
from .._errors import InputError, choice, count, number
from ..dynamics import Solution
from ..graphs import SOURCES, Topology
from . import _style as style
from ._value import policies

_SYMBOLS = dict(features="x", edges=r"\phi", vertices="m", targets="y")
_MOST_VERTICES = 2000  # to lay out: the stress takes memory and time in their square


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
    values, derivative = np.asarray(found[name]), rf"\partial L / \partial {_SYMBOLS[source]}"
    if values.ndim == 3:
        return np.linalg.norm(values, axis=2), rf"$\Vert {derivative} \Vert$"
    return values, f"${derivative}$" if kind == "costate" else f"part of {kind}_{source}"


def _painter(
    ax: Axes, solution: Solution, source: str, scale: np.ndarray, label: str, positions: Any
) -> Callable[[int, np.ndarray], list]:
    """Set up for values like `scale`. The result draws one save time in place of the last."""
    process, drawn = solution.recipe.process, []
    places = _positions(process.topology, positions)
    ends = np.asarray(process.topology.senders), np.asarray(process.topology.receivers)
    # Each direction gets the half next to its receiver, so that the two never hide each other.
    lines = np.stack([(places[ends[0]] + places[ends[1]]) / 2, places[ends[1]]], 1)
    limit, signed = float(np.abs(scale).max(initial=0)) or 1.0, bool((scale < 0).any())
    colours = ScalarMappable(
        Normalize(-limit * signed, limit), "coolwarm" if signed else "cividis_r"
    )
    ax.figure.colorbar(colours, ax=ax, label=label, shrink=0.8)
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
        look: Any = dict(colors=style.GREY, linewidths=0.6 * widths, alpha=0.5, zorder=1)
        if source == "edges":
            # An edge without weight can still matter, so strong values stay visible.
            dashes = [(0, (2, 1)) if value < 0 else "-" for value in values]
            widths = np.maximum(np.maximum(2 * widths, 2 * np.abs(values) / limit), 1e-3)
            look = dict(colors=tints, linewidths=widths, linestyles=dashes or "-", zorder=1)
            values, tints = np.zeros(len(places)), np.full((len(places), 4), 1.0)
        drawn.append(ax.add_collection(LineCollection(list(lines), **look)))
        shapes = ("v", values < 0), ("o", values == 0), ("^" if signed else "o", values > 0)
        for marker, which in shapes:
            dots: Any = dict(marker=marker, edgecolors=style.INK, linewidths=0.4)
            sizes = area * (0.1 + 0.9 * present[which])
            drawn.append(ax.scatter(*places[which].T, s=sizes, c=tints[which], zorder=2, **dots))
        time = process.outline.clock.origin + solution.t[index]
        ax.set_title(f"$t$ = {round(time, 3):.15g}", loc="left", fontsize="medium")
        return drawn

    return paint


def _positions(topology: Topology, given: Any) -> np.ndarray:
    """The given positions, or ones whose distances follow those on the candidate edges."""
    size = topology.vertices
    if given is not None:
        places = np.asarray(given, float)
        if places.shape != (size, 2) or not np.isfinite(places).all():
            raise InputError(f"positions must be finite, of shape {(size, 2)}; got {places.shape}.")
        return places
    if size > _MOST_VERTICES:
        raise InputError(f"Give positions: {size} vertices are more than {_MOST_VERTICES}.")
    ends = np.asarray(topology.senders), np.asarray(topology.receivers)
    links = scipy.sparse.csr_array((np.ones(topology.edges), ends), (size, size))
    hops = scipy.sparse.csgraph.shortest_path(links, directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].mean() + 1  # keeps separate parts in view
    # Stress majorisation, with near pairs weighing most.
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / size)
    places = np.random.default_rng(0).normal(size=(size, 2))
    for _ in range(150):
        pulls = weights * hops / np.maximum(scipy.spatial.distance.cdist(places, places), 1e-9)
        places = inverse @ (pulls.sum(1)[:, None] * places - pulls @ places)
    return places
