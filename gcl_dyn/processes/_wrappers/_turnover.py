"""Edges and vertices that come and go at random, on top of any process."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..._arrays import Scalar, checked_key, divide, hyperparameter, stream, to_device
from ..._errors import require_memory
from ...graphs import Frame
from .._base import AbstractProcess, Index, Outline
from .._checks import holds, vertex_process
from .._pairs import pair_numbers
from .._random import uniform
from ._base import AbstractWrapper, coarse_piece, derived, even_grid, seamless


class _Gate(eqx.Module):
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


class MarkovEdges(AbstractWrapper):
    """Each edge of a process is born at the rate `birth` and dies at the rate `death`.

    Edges are independent, and the two directions of one share their fate. A share `initial` is
    alive at the start; by default the stationary one, `birth / (birth + death)`. The chain is
    sampled exactly at the ends of `pieces` even pieces, and joined by `interpolation`.
    """

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)
    gate: _Gate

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
        self.process = vertex_process(process)
        rates = hyperparameter("birth", birth), hyperparameter("death", death)
        initial = None if initial is None else hyperparameter("initial", initial, 0, 1)
        grid, hold, topology = even_grid(process, pieces), holds(interpolation), process.topology
        require_memory(
            (2 * pieces + 40) * topology.edges, f"{pieces:,} states of {topology.edges:,} edges"
        )
        chances = _chances(to_device(np.diff(grid, prepend=grid[0])), *rates, initial)
        on = _chains(checked_key(key), pair_numbers(topology), chances)
        self.gate = _Gate(on, tuple(grid.tolist()), hold)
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
    gate: _Gate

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
        self.process = vertex_process(process)
        rates = hyperparameter("initial", initial, 0, 1), hyperparameter("departure", departure)
        grid, hold = even_grid(process, pieces), holds(interpolation)
        vertices = process.topology.vertices
        require_memory((pieces + 40) * vertices, f"{pieces:,} states of {vertices:,} vertices")
        drawn = uniform(key, "arrivals", 3, 1, vertices)
        on = _lives(drawn, to_device(grid - grid[0]), *rates)
        self.gate = _Gate(on, tuple(grid.tolist()), hold)
        self.outline = self.gate.over(process, "present")

    def frame(self, piece: Index, t: Scalar) -> Frame:
        frame = self.process.frame(coarse_piece(self.process.breakpoints, self.outline, piece), t)
        on = self.gate.at(self.outline, piece, t, frame.present.dtype)
        return frame.replace(present=frame.present * on)


@jax.jit
def _chances(
    gaps: Float[Array, " times"], birth: Scalar, death: Scalar, initial: Scalar | None
) -> Float[Array, "times 2"]:
    """That an edge is alive at each time, if it was dead or alive at the one before."""
    stationary = 1 - divide(death, birth + death)
    # A first step of no length turns the initial share into states.
    first, share = np.arange(len(gaps))[:, None] == 0, stationary if initial is None else initial
    before = jnp.where(first, share, np.array([[0, 1]], gaps.dtype))
    return stationary + (before - stationary) * jnp.exp(-(birth + death) * gaps[:, None])


@jax.jit
def _chains(
    key: PRNGKeyArray, pairs: Int[Array, " edges"], chances: Float[Array, "times 2"]
) -> Bool[Array, "times edges"]:
    key = stream(key, "markov edges")

    def step(alive: Array, time: Array) -> tuple[Array, Array]:
        luck = jax.random.uniform(jax.random.fold_in(key, time), pairs.shape)[pairs]
        alive = luck < jnp.where(alive, chances[time, 1], chances[time, 0])
        return alive, alive

    return jax.lax.scan(step, jnp.zeros(pairs.shape, bool), jnp.arange(len(chances)))[1]


@jax.jit
def _lives(
    drawn: Float[Array, "3 1 vertices"],
    ages: Float[Array, " times"],
    initial: Scalar,
    rate: Scalar,
) -> Bool[Array, "times vertices"]:
    founder, arrival, luck = drawn
    age = ages[:, None] - jnp.where(founder < initial, 0, (1 - arrival) * ages[-1])
    return (age >= 0) & (luck < jnp.exp(-rate * age))
