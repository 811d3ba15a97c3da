"""Drift by rotation, on top of any process."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..._arrays import Scalar, hyperparameter, to_device
from ..._errors import InputError, choice
from ...graphs import Frame, dense
from .._base import AbstractProcess, Index, Outline
from .._checks import require_room, vertex_process
from .._random import uniform
from ._base import AbstractWrapper, derived


class Rotating(AbstractWrapper):
    """Turns the `"features"` or the `"targets"` of a process by `rate` radians per unit of time.

    The key pairs the coordinates into planes, which all turn at once, so lengths and inner
    products are kept; with an odd width one coordinate stays. Class labels instead move round a
    random cycle of the classes, one class for each `2 pi / classes`, and are blends in between.
    Sparse features become dense.
    """

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)
    rate: Scalar
    order: Int[Array, " width"]
    field: str = eqx.field(static=True)

    def __init__(
        self,
        process: AbstractProcess,
        rate: Any = 0.15,
        source: str = "features",
        *,
        key: PRNGKeyArray,
    ) -> None:
        self.process = vertex_process(process)
        self.rate = hyperparameter("rate", rate, -np.inf)
        self.field = "x" if choice("source", source, ("features", "targets")) == "features" else "y"
        width = process.features if self.field == "x" else process.outputs
        if width < 2:
            raise InputError(f"Rotating needs at least 2 {source}; the process has {width}.")
        require_room(process.topology.vertices, 0, width)
        drawn = uniform(key, f"rotating {source}", width)
        self.order = to_device(drawn.argsort(stable=True))
        self.outline = derived(process, moves=(self.field,), hold=False)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        frame = self.process.frame(piece, t)
        rows = dense(getattr(frame, self.field))
        turn = _cycle if self.field == "y" and self.outline.classes else _turn
        angle = (self.rate * (t - self.t0)).astype(rows.dtype)
        return frame.replace(**{self.field: turn(rows, self.order, angle)})


def _turn(rows: Float[Array, "vertices width"], order: Array, angle: Scalar) -> Array:
    half = len(order) // 2
    first, second = order[:half], order[half : 2 * half]
    partner = jnp.arange(len(order)).at[first].set(second).at[second].set(first)
    sign = jnp.zeros(len(order), rows.dtype).at[first].set(-1).at[second].set(1)[None]
    return rows * jnp.where(sign == 0, 1, jnp.cos(angle)) + rows[:, partner] * sign * jnp.sin(angle)


def _cycle(labels: Float[Array, "vertices classes"], order: Array, angle: Scalar) -> Array:
    # Fejér's kernel: smooth shares that sum to 1, and are one-hot at each multiple of the step.
    steps = jnp.arange(len(order), dtype=labels.dtype)
    phases = jnp.outer(angle - 2 * np.pi * steps / len(order), steps)
    shares = jnp.cos(phases).mean(1) ** 2 + jnp.sin(phases).mean(1) ** 2
    return labels @ shares[(order[None, :] - order[:, None]) % len(order)]
