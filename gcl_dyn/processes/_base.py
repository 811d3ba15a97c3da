"""What every process is: a piecewise smooth path of frames on one topology."""

import abc
import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Int

from .._arrays import Scalar, check_time
from .._errors import InputError, increasing
from ..graphs import FIELDS, Frame, Topology

Index = Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Clock:
    """Ties a process's time `t` to the data's own, which is `origin + t`, counted in `unit`s.

    For dated data `date` is the ISO date at `t = 0`, and `seconds` the length of one unit.
    """

    origin: float = 0.0
    unit: str = "task time"
    date: str | None = None
    seconds: float | None = None


@dataclasses.dataclass(frozen=True)
class Outline:
    """What is known of a path before it is sampled. A new outline compiles anew.

    - `breakpoints`: t0, the times between smooth pieces, and T.
    - `features`, `outputs`: the widths of `x` and `y`. `classes`: whether `y` is classes.
    - `hold`: the graph stands still on each piece. `continuous`: it never jumps.
    - `varying`: the fields of the frame that change with time; the others are stored once.
    - `splits`: which of "validation" and "test" hold any vertex.
    - `steps`: how many discrete steps, or updates of a replay memory, suit one piece.
    - `disjoint`: the pieces share no vertex and no edge joins two, so one pass serves them all.
    - `head`: a target's task is known, so it chooses only within its own run of this many classes.
    - `classes_at_once`: the most classes that one piece trains, if that is known.
    """

    breakpoints: tuple[float, ...]
    features: int
    outputs: int
    classes: bool
    hold: bool = False
    continuous: bool = False
    varying: tuple[str, ...] = FIELDS
    splits: tuple[str, ...] = ()
    steps: int = 1
    disjoint: bool = False
    clock: Clock = Clock()
    head: int | None = None
    classes_at_once: int | None = None

    def __post_init__(self) -> None:
        times = increasing("breakpoints", self.breakpoints, 2)
        object.__setattr__(self, "breakpoints", tuple(times.tolist()))
        dtype = jnp.result_type(float)
        gaps, scale = np.diff(times), np.maximum(np.abs(times[1:]), np.abs(times[:-1]))
        for i in np.flatnonzero(gaps < 64 * np.finfo(dtype).eps * scale)[:1]:
            raise InputError(
                f"The times {times[i]:.15g} and {times[i + 1]:.15g} are too close to tell apart "
                f"in {dtype}. Count time from the start of the data, or use float64."
            )


class AbstractProcess(eqx.Module):
    """One sample path `G(t)`, for t from `t0` to `t1`. It is right-continuous.

    A subclass sets `topology` and a static `outline`, and implements `frame`.
    """

    topology: eqx.AbstractVar[Topology]
    outline: eqx.AbstractVar[Outline]

    @abc.abstractmethod
    def frame(self, piece: Index, t: Scalar) -> Frame:
        """The data at time `t` of a piece, smooth up to both of the piece's ends.

        Both arguments may be traced. The piece is passed because rounding cannot tell which side
        of a breakpoint a time is on.
        """

    def test_frame(self, task: Index, after: Index) -> Frame:
        """What the piece `task` is scored on once the piece `after` is learnt: its last frame."""
        return self.frame(task, self.span(task)[1])

    def training_vertices(self) -> Bool[np.ndarray, " vertices"] | None:
        """The vertices that ever train, if the host knows them: the rest can then be pruned."""
        return None

    def classes_in(self, piece: Index) -> Bool[Array, " outputs"]:
        """Which classes have a training label somewhere on the piece."""

        def mass(t: Scalar) -> Array:
            frame = self.frame(piece, t)
            return frame.mass(self.topology) @ jnp.abs(frame.y)

        start, end = self.span(piece)
        fractions = np.array([0.5] if self.outline.hold else np.linspace(0, 1, 11), start.dtype)
        # A class that only begins at the end can have a little mass there, by rounding.
        return jax.lax.map(mass, start + (end - start) * fractions).sum(0) > 1e-6

    @property
    def breakpoints(self) -> np.ndarray:
        return np.array(self.outline.breakpoints)

    @property
    def t0(self) -> float:
        return self.outline.breakpoints[0]

    @property
    def t1(self) -> float:
        return self.outline.breakpoints[-1]

    @property
    def pieces(self) -> int:
        return len(self.outline.breakpoints) - 1

    @property
    def features(self) -> int:
        return self.outline.features

    @property
    def outputs(self) -> int:
        return self.outline.outputs

    @property
    def jumps(self) -> np.ndarray:
        """The times at which the graph may jump."""
        return self.breakpoints[:0] if self.outline.continuous else self.breakpoints[1:-1]

    def span(self, piece: Index) -> tuple[Scalar, Scalar]:
        times = jnp.asarray(self.breakpoints)
        return times[piece], times[piece + 1]

    def piece_at(self, t: Any) -> Index:
        """The piece that holds `t`: the later one at a breakpoint, and the last one at T."""
        t = jnp.asarray(t, float) if not isinstance(t, jax.Array) else t
        return (t >= self.breakpoints[1:-1].astype(jnp.result_type(t, float))).sum(dtype="int32")

    def velocity(self, piece: Index, t: Scalar) -> dict[str, Array]:
        """The time derivative of each varying field."""

        def fields(t: Scalar) -> dict[str, Array]:
            return self.frame(piece, t).select(self.outline.varying)

        return jax.jvp(fields, (t,), (jnp.ones_like(t),))[1]

    def graph(self, t: Any) -> jraph.GraphsTuple:
        """`G(t)`, in the form that `gcl_dyn.graph` makes."""
        check_time("t", t, self.outline.breakpoints, self.outline.clock.origin)
        return _graph(self, jnp.asarray(t, float))

    def __str__(self) -> str:
        topology, kind = self.topology, "classes" if self.outline.classes else "targets"
        return (
            f"{type(self).__name__} from t = {self.t0:g} to {self.t1:g}: pieces {self.pieces:,}, "
            f"vertices {topology.vertices:,}, candidate edges {topology.edges:,}, "
            f"features {self.features:,}, {kind} {self.outputs:,}"
        )


def progress(process: AbstractProcess, piece: Index, t: Scalar) -> Scalar:
    """The share of a piece that has passed at time `t`."""
    start, end = process.span(piece)
    return (t - start) / (end - start)


@eqx.filter_jit
def _graph(process: AbstractProcess, t: Scalar) -> jraph.GraphsTuple:
    return process.frame(process.piece_at(t), t).graph(process.topology)
