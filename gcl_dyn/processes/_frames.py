"""Reading the frames of a process, and weighing their rows."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._arrays import Scalar, to_device
from ..graphs import SPLITS, Frame, Topology, dense
from ._base import AbstractProcess, Index, Outline


def containing(times: Any, starts: Any) -> np.ndarray:
    """Which interval between `times` holds each of `starts`; the last one holds its own end."""
    return np.searchsorted(np.asarray(times)[1:-1], starts, side="right").astype(np.int32)


def varying_fields(frame: Frame, outline: Outline) -> dict[str, Array]:
    return {name: dense(field) for name, field in frame.select(outline.varying).items()}


def label_weights(frame: Frame) -> Array:
    return frame.train + frame.validation + frame.test


def row_weights(frame: Frame, topology: Topology) -> dict[str, Array]:
    """How much each row of each field matters: what is absent or unlabelled does not."""
    present = frame.present
    ends = present[topology.senders] * present[topology.receivers]
    weights = dict(x=present, phi=ends, edge_x=ends * frame.phi, y=present * label_weights(frame))
    return weights | dict.fromkeys(SPLITS, present) | dict(present=jnp.ones_like(present))


def frame_shapes(process: AbstractProcess) -> Frame:
    return eqx.filter_eval_shape(_frame, process, np.int32(0), to_device(np.float64(process.t0)))


def frame_at(process: AbstractProcess, piece: Any, t: Any) -> Frame:
    """One frame, for code on the host."""
    return _frame(process, to_device(np.int32(piece)), to_device(np.float64(t)))


@eqx.filter_jit
def _frame(process: AbstractProcess, piece: Index, t: Scalar) -> Frame:
    return process.frame(piece, t)
