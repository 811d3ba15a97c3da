"""A graph that stands still, as the start for any drift."""

import dataclasses
import math

import equinox as eqx
import jraph

from ..._arrays import Scalar
from ..._errors import number
from ...graphs import Frame, graph_fields
from .._base import AbstractProcess, Index, Outline
from .._snapshots import Snapshots
from ._base import AbstractWrapper


class Static(AbstractWrapper):
    """One graph made by `gcl_dyn.graph`, unchanged from 0 to `horizon`."""

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)

    def __init__(self, graph: jraph.GraphsTuple, horizon: float = 10.0) -> None:
        horizon = number("horizon", horizon, positive=True)
        self.process = Snapshots([0.0], **graph_fields(graph))
        self.outline = dataclasses.replace(
            self.process.outline, breakpoints=(0.0, horizon), steps=math.ceil(horizon)
        )

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return self.process.frame(piece, t)
