"""What the processes that alter another process share."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool

from ...graphs import FIELDS, Topology
from .._base import AbstractProcess, Index, Outline
from .._checks import even_times
from .._frames import containing


class AbstractWrapper(AbstractProcess):
    """A process on the topology of another, `process`, in which no further vertex trains."""

    process: eqx.AbstractVar[AbstractProcess]

    @property
    def topology(self) -> Topology:
        return self.process.topology

    def training_vertices(self) -> Bool[np.ndarray, " vertices"] | None:
        return self.process.training_vertices()


def derived(
    process: AbstractProcess, times: Any = None, moves: tuple[str, ...] = (), **changes: Any
) -> Outline:
    """The outline of `process`, cut anew at `times`, in which the fields `moves` vary too.

    The number of discrete steps over the whole path is kept, so that runs stay comparable.
    """
    outline = process.outline
    times = outline.breakpoints if times is None else tuple(times)
    defaults = dict(
        breakpoints=times,
        continuous=seamless(process),
        varying=tuple(name for name in FIELDS if name in (*outline.varying, *moves)),
        steps=math.ceil(outline.steps * process.pieces / (len(times) - 1)),
        disjoint=False,
        classes_at_once=None,  # a wrapper may mix the tasks
    )
    return dataclasses.replace(outline, **defaults | changes)


def seamless(process: AbstractProcess) -> bool:
    return process.outline.continuous or process.pieces == 1


def snapped(process: AbstractProcess, times: np.ndarray) -> np.ndarray:
    """`times`, each moved onto a breakpoint if only rounding tells the two apart."""
    own = process.breakpoints
    nearest = own[np.searchsorted((own[:-1] + own[1:]) / 2, times)]
    close = (
        np.abs(times - nearest) <= 128 * np.finfo(jnp.result_type(float)).eps * np.abs(own).max()
    )
    return np.where(close, nearest, times)


def even_grid(process: AbstractProcess, pieces: int) -> np.ndarray:
    return snapped(process, even_times(process.t0, process.t1, pieces))


def coarse_piece(times: Any, outline: Outline, piece: Index) -> Index:
    """The interval between `times` that holds the start of a piece of `outline`."""
    return jnp.asarray(containing(times, outline.breakpoints[:-1]))[piece]
