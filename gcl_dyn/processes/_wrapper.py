"""What the processes that alter another process share."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from .._arrays import Scalar, to_device
from .._errors import InputError, count, require_memory
from ..graphs import FIELDS, SPLITS, Frame, Topology, dense
from ._base import AbstractProcess, Index, Outline


class AbstractWrapper(AbstractProcess):
    """A process on the topology of another, `process`, in which no further vertex trains."""

    process: eqx.AbstractVar[AbstractProcess]

    @property
    def topology(self) -> Topology:
        return self.process.topology

    def training_vertices(self) -> Bool[np.ndarray, " vertices"] | None:
        return self.process.training_vertices()


def checked_process(process: Any) -> AbstractProcess:
    if not isinstance(process, AbstractProcess):
        raise InputError(
            f"process must be a process; got {type(process).__name__}. "
            "Make one from a single graph with Static(graph, horizon)."
        )
    if process.topology.targets is not None or process.outline.head is not None:
        raise InputError(
            "This takes a process with labels on its vertices and no task identity; got "
            f"{type(process).__name__} with {process.topology.level} labels."
        )
    return process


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
    require_memory(100 * count("pieces", pieces), f"{pieces:,} pieces")
    return snapped(process, np.linspace(process.t0, process.t1, pieces + 1))


def containing(times: Any, starts: Any) -> np.ndarray:
    """Which interval between `times` holds each of `starts`; the last one holds its own end."""
    return np.searchsorted(np.asarray(times)[1:-1], starts, side="right").astype(np.int32)


def coarse_piece(times: Any, outline: Outline, piece: Index) -> Index:
    """The interval between `times` that holds a piece of an outline which refines them."""
    return jnp.asarray(containing(times, outline.breakpoints[:-1]))[piece]


def varying_fields(frame: Frame, outline: Outline) -> dict[str, Array]:
    return {name: dense(field) for name, field in frame.select(outline.varying).items()}


def labelled(frame: Frame) -> Array:
    return frame.train + frame.validation + frame.test


def row_weights(frame: Frame, topology: Topology) -> dict[str, Array]:
    """How much each row of each field matters: what is absent or unlabelled does not."""
    present = frame.present
    ends = present[topology.senders] * present[topology.receivers]
    weights = dict(x=present, phi=ends, edge_x=ends * frame.phi, y=present * labelled(frame))
    return weights | dict.fromkeys(SPLITS, present) | dict(present=jnp.ones_like(present))


def frame_shapes(process: AbstractProcess) -> Frame:
    return eqx.filter_eval_shape(_frame, process, np.int32(0), to_device(np.float64(process.t0)))


def frame_at(process: AbstractProcess, piece: Any, t: Any) -> Frame:
    """One frame, for code on the host."""
    return _frame(process, to_device(np.int32(piece)), to_device(np.float64(t)))


@eqx.filter_jit
def _frame(process: AbstractProcess, piece: Index, t: Scalar) -> Frame:
    return process.frame(piece, t)
