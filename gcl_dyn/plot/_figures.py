"""Whole figures by name, made without pyplot and so without a display."""

import io
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from .._errors import choice
from ._results import Result, dataset
from ._search import CELL, importance, searched, spread
from ._style import SIZE
from ._tasks import COMPARED, SQUARE, learning, learning_curves, performance, ranking
from ._terms import cumulated, shifts, terms
from ._value import WIDTH, policies, rows, value

_DPI = 150
_COLUMNS = 3  # at most, of the panels of a search


def available(result: Result) -> list[str]:
    """The names of the figures that this result, comparison or search holds the data for."""
    data = dataset(result, None)
    return [name for name, (_, needs) in _FIGURES.items() if needs in data]


def figure(result: Result, name: str = "value") -> Figure:
    """A new Matplotlib figure, ready for `savefig`."""
    return _FIGURES[choice("name", name, _FIGURES)][0](result)


def png(result: Result, name: str = "value") -> bytes:
    """That figure as the bytes of a PNG file."""
    canvas, buffer = FigureCanvasAgg(figure(result, name)), io.BytesIO()
    canvas.draw()  # once, where savefig draws twice
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.save(buffer, "png", compress_level=1, dpi=(_DPI, _DPI))
    return buffer.getvalue()


def _page(width: float, height: float, layout: Any = "constrained") -> Figure:
    return Figure((width, height), _DPI, layout=layout)


def _single(draw: Callable, result: Result, size: tuple[float, float] = SIZE) -> Figure:
    page = _page(*size)
    draw(result, page.subplots())
    return page


def _main(result: Result) -> Figure:
    data = dataset(result)
    heights = list(rows(data).values())
    page = _page(WIDTH, sum(heights), layout=None)
    _fit(page, value(data, page.subplots(len(heights), sharex=True, height_ratios=heights)))
    return page


def _fit(page: Figure, axes: Any) -> None:
    """Lay out a column of panels. Every run draws one, and Matplotlib's engines double its time."""
    renderer, (width, height) = FigureCanvasAgg(page).get_renderer(), page.get_size_inches()

    def widest(artists: list[Any]) -> float:
        return max(each.get_window_extent(renderer).width for each in artists if each) / _DPI

    high, gap, low = 0.3, 0.4, 0.52  # inches
    panel = (height - high - low + gap) / len(axes) - gap
    page.subplots_adjust(top=1 - high / height, bottom=low / height, hspace=gap / panel)
    for ax in axes:
        ax.ticklabel_format(axis="y", useOffset=False)
    left = 0.42 + widest([label for ax in axes for label in ax.get_yticklabels()])
    right = 0.15 + widest([ax.get_legend() for ax in axes])
    page.subplots_adjust(left=left / width, right=1 - right / width)
    for ax in axes:
        ax.yaxis.set_label_coords(-(left - 0.25) / (width - left - right), 0.5)


def _comparison(result: Result) -> Figure:
    """The ranking above the learning curves."""
    data = dataset(result, "gain", COMPARED)
    heights = [1 + 0.28 * data.sizes["learner"], *[SIZE[1]] * ("curve" in data)]
    page = _page(SIZE[0] + 1.5, sum(heights))
    axes = np.ravel(page.subplots(len(heights), height_ratios=heights))
    for draw, ax in zip((ranking, learning_curves), axes, strict=False):
        draw(data, ax)
    return page


def _spread(trials: Any) -> Figure:
    count = 1 + len(searched(trials))
    lines = math.ceil(count / _COLUMNS)
    columns = math.ceil(count / lines)  # four panels make a square
    page = _page(CELL[0] * columns, CELL[1] * lines)
    spread(trials, [page.add_subplot(lines, columns, i + 1) for i in range(count)])
    return page


def _importance(trials: Any) -> Figure:
    return _single(importance, trials, (SIZE[0], 1.4 + 0.4 * len(searched(trials))))


# What makes each figure, and the variable that it needs.
_FIGURES: dict[str, tuple[Callable[[Any], Figure], str]] = dict(
    value=(_main, "value"),
    terms=(partial(_single, terms), "value_rate"),
    cumulated=(partial(_single, cumulated), "value_rate"),
    shifts=(partial(_single, shifts), "shifted_weights"),
    policies=(partial(_single, policies), "compared_value"),
    performance=(partial(_single, performance, size=SQUARE), "performance"),
    learning=(partial(_single, learning), "performance"),
    comparison=(_comparison, "gain"),
    spread=(_spread, "importance"),
    importance=(_importance, "importance"),
)
