"""Edges and vertices that come and go at random, on top of any process."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from .._arrays import Scalar, checked_key, divide, hyperparameter, stream, to_device
from .._errors import choice, require_memory
from ..graphs import Frame
from ._base import AbstractProcess, Index, Outline
from ._sampling import pair_numbers
from ._wrapper import AbstractWrapper, checked_process, coarse_piece, derived, even_grid, seamless


class Gate(eqx.Module):
    """Switches that are read at the times `grid`, and held or joined by lines in between.

    A jump at each switch's own time would make the breakpoints depend on the key.
    """

    on: Bool[Array, "times switches"]
    grid: tuple[float, ...] = eqx.field(static=True)
    hold: bool = eqx.field(static=True)

    def over(self, process: AbstractProcess, field: str) -> Outline:
        return derived(
            process,
            np.union1d(process.breakpoints, self.grid),
            (field,),
            hold=self.hold and process.outline.hold,
            continuous=not self.hold and seamless(process),
        )

    def at(
        self, outline: Outline, piece: Index, t: Scalar, dtype: Any
    ) -> Float[Array, " switches"]:
        cell, grid = coarse_piece(self.grid, outline, piece), jnp.asarray(self.grid)
        now = self.on[cell].astype(dtype)
        if self.hold:
            return now
        share = ((t - grid[cell]) / (grid[cell + 1] - grid[cell])).astype(dtype)
        return now + share * (self.on[cell + 1].astype(dtype) - now)


def holds(interpolation: str) -> bool:
    return choice("interpolation", interpolation, ("hold", "linear")) == "hold"


class MarkovEdges(AbstractWrapper):
    """Each edge of a process is born at the rate `birth` and dies at the rate `death`.

    Edges are independent, and the two directions of one share their fate. A share `initial` is
    alive at the start; by default the stationary one, `birth / (birth + death)`. The chain is
    sampled exactly at the ends of `pieces` even pieces, and joined by `interpolation`.
    """

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)
    gate: Gate

    def __init__(
        self,
        process: AbstractProcess,
        birth: Any = 0.2,
        death: Any = 0.1,
        *,
        initial: Any = None,
        pieces: int = 10,
        interpolation: str = "hold",
        key: PRNGKeyArray,
    ) -> None:
        self.process = checked_process(process)
        rates = hyperparameter("birth", birth), hyperparameter("death", death)
        initial = None if initial is None else hyperparameter("initial", initial, 0, 1)
        grid, hold, topology = even_grid(process, pieces), holds(interpolation), process.topology
        require_memory(
            (2 * pieces + 40) * topology.edges, f"{pieces:,} states of {topology.edges:,} edges"
        )
        gaps = to_device(np.diff(grid))
        on = _chains(checked_key(key), pair_numbers(topology), gaps, *rates, initial)
        self.gate = Gate(on, tuple(grid.tolist()), hold)
        self.outline = self.gate.over(process, "phi")

    def frame(self, piece: Index, t: Scalar) -> Frame:
        frame = self.process.frame(coarse_piece(self.process.breakpoints, self.outline, piece), t)
        return frame.replace(phi=frame.phi * self.gate.at(self.outline, piece, t, frame.phi.dtype))


class Arrivals(AbstractWrapper):
    """Vertices of a process arrive, and leave for good.

    Each is there from the start with probability `initial`, and otherwise arrives at a uniform
    time. It then leaves at the rate `departure`. Presence is read at the ends of `pieces` even
    pieces, and joined by `interpolation`.
    """

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)
    gate: Gate

    def __init__(
        self,
        process: AbstractProcess,
        initial: Any = 0.5,
        departure: Any = 0.05,
        *,
        pieces: int = 10,
        interpolation: str = "hold",
        key: PRNGKeyArray,
    ) -> None:
        self.process = checked_process(process)
        rates = hyperparameter("initial", initial, 0, 1), hyperparameter("departure", departure)
        grid, hold = even_grid(process, pieces), holds(interpolation)
        vertices = process.topology.vertices
        require_memory((pieces + 40) * vertices, f"{pieces:,} states of {vertices:,} vertices")
        on = _lives(checked_key(key), vertices, to_device(grid - grid[0]), *rates)
        self.gate = Gate(on, tuple(grid.tolist()), hold)
        self.outline = self.gate.over(process, "present")

    def frame(self, piece: Index, t: Scalar) -> Frame:
        frame = self.process.frame(coarse_piece(self.process.breakpoints, self.outline, piece), t)
        on = self.gate.at(self.outline, piece, t, frame.present.dtype)
        return frame.replace(present=frame.present * on)


@jax.jit
def _chains(
    key: PRNGKeyArray,
    pairs: Int[Array, " edges"],
    gaps: Float[Array, " pieces"],
    birth: Scalar,
    death: Scalar,
    initial: Scalar | None,
) -> Bool[Array, "times edges"]:
    key = stream(key, "markov edges")
    stationary = 1 - divide(death, birth + death)

    def step(alive: Array, cell: tuple[Array, Scalar]) -> tuple[Array, Array]:
        index, gap = cell
        chance = stationary + (alive - stationary) * jnp.exp(-(birth + death) * gap)
        on = jax.random.uniform(jax.random.fold_in(key, index), pairs.shape)[pairs] < chance
        return on.astype(alive.dtype), on

    # A first step of no length turns the initial share into states.
    share = jnp.full(pairs.shape, stationary if initial is None else initial)
    return jax.lax.scan(step, share, (jnp.arange(len(gaps) + 1), jnp.pad(gaps, (1, 0))))[1]


@partial(jax.jit, static_argnums=1)
def _lives(
    key: PRNGKeyArray, vertices: int, ages: Float[Array, " times"], initial: Scalar, rate: Scalar
) -> Bool[Array, "times vertices"]:
    founder, arrival, luck = jax.random.uniform(stream(key, "arrivals"), (3, 1, vertices))
    age = ages[:, None] - jnp.where(founder < initial, 0, (1 - arrival) * ages[-1])
    return (age >= 0) & (luck < jnp.exp(-rate * age))
