"""Whole figures by name, made without pyplot and so without a display."""

from matplotlib.figure import Figure

from .._errors import choice
from ._learning import learning
from ._performance import SQUARE, performance
from ._series import Result, dataset
from ._style import SIZE
from ._terms import cumulated, shifts, terms
from ._value import ROW, policies, rows, value

# What draws each figure, and the variable that it needs.
_FIGURES = dict(
    value=(value, "value"),
    terms=(terms, "value_rate"),
    cumulated=(cumulated, "value_rate"),
    shifts=(shifts, "shifted_weights"),
    policies=(policies, "compared_value"),
    performance=(performance, "performance"),
    learning=(learning, "performance"),
)


def available(result: Result) -> list[str]:
    """The names of the figures that this result holds the data for."""
    data = dataset(result)
    return [name for name, (_, needs) in _FIGURES.items() if needs in data]


def figure(result: Result, name: str = "value") -> Figure:
    """A new Matplotlib figure, ready for `savefig`."""
    draw = _FIGURES[choice("name", name, _FIGURES)][0]
    count, size = 1, SQUARE if name == "performance" else SIZE
    if name == "value":
        result = dataset(result)
        count, size = len(rows(result)), ROW
    page = Figure((size[0], size[1] * count), layout="constrained")
    draw(result, page.subplots(count, sharex=True))
    return page
