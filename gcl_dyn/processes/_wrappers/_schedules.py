"""When a process changes: at once, by degrees, again and again, or with no boundary at all."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..._arrays import Scalar, hyperparameter, nbytes, take
from ..._errors import InputError, count, flag, increasing, number, require_memory
from ...graphs import SPLITS, Frame
from .._base import AbstractProcess, Index, Outline, progress
from .._checks import vertex_process
from .._frames import containing, frame_shapes, label_weights, row_weights, varying_fields
from ._base import AbstractWrapper, coarse_piece, derived, even_grid, seamless, snapped


class Abrupt(AbstractWrapper):
    """Holds a process still, and at each time in `at` jumps to where it has got to by then.

    By default `at` is the process's own breakpoints, or half time if it has only one piece.
    """

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)

    def __init__(self, process: AbstractProcess, at: float | Sequence[float] | None = None) -> None:
        self.process = vertex_process(process)
        t0, t1 = process.t0, process.t1
        default = process.breakpoints[1:-1] if process.pieces > 1 else (t0 + t1) / 2
        times = snapped(process, increasing("at", np.atleast_1d(default if at is None else at)))
        if times[0] <= t0 or times[-1] >= t1:
            raise InputError(f"at must lie strictly between {t0:g} and {t1:g}; got {at!r}.")
        self.outline = derived(process, [t0, *times, t1], hold=True, continuous=False)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        inner = coarse_piece(self.process.breakpoints, self.outline, piece)
        return self.process.frame(inner, self.span(piece)[0])


class Gradual(AbstractWrapper):
    """`Abrupt`, but each jump becomes a cross-fade from the old graph to the new one.

    A fade starts at its time in `at`, so it never reads ahead, and takes the share `width` of the
    time until the next one.
    """

    process: Abrupt
    outline: Outline = eqx.field(static=True)

    def __init__(
        self,
        process: AbstractProcess,
        at: float | Sequence[float] | None = None,
        width: float = 0.5,
    ) -> None:
        self.process = Abrupt(process, at)
        times = self.process.breakpoints
        ends = times[1:-1] + number("width", width, 0, 1, positive=True) * np.diff(times)[1:]
        # What comes or goes has a stand-in value on one side, perhaps from the future. It fades by
        # its weight alone, and so its value jumps at one end of the fade, where it weighs nothing.
        varying = set(process.outline.varying)
        continuous = len(varying) < 2 or (seamless(process) and not varying & set(SPLITS))
        times = np.union1d(times, snapped(self.process, ends))
        self.outline = derived(process, times, hold=False, continuous=continuous)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        stages, starts = self.process.breakpoints, self.breakpoints[:-1]
        target = containing(stages, starts)
        origin = np.maximum(target - np.isin(starts, stages), 0)
        origin, target = jnp.asarray(origin, "int32")[piece], jnp.asarray(target)[piece]
        first, second = (self.process.frame(stage, t) for stage in (origin, target))
        old, new = (varying_fields(frame, self.outline) for frame in (first, second))
        if not self.outline.continuous:
            before, after = (row_weights(frame, self.topology) for frame in (first, second))
            for name in old:
                rows = np.s_[:, None] if old[name].ndim == 2 else ...
                old[name] = jnp.where(before[name][rows] > 0, old[name], new[name])
                new[name] = jnp.where(after[name][rows] > 0, new[name], old[name])
        share = (jnp.sin(np.pi / 2 * progress(self, piece, t)) ** 2).astype(first.phi.dtype)
        return first.replace(**jax.tree.map(lambda a, b: a + share * (b - a), old, new))


class Recurring(AbstractWrapper):
    """Plays a process `cycles` times over, so that old concepts return.

    With `mirror` every second pass runs backwards, and nothing jumps between passes.
    """

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)
    mirror: bool = eqx.field(static=True)

    def __init__(self, process: AbstractProcess, cycles: int = 3, mirror: bool = False) -> None:
        self.process, self.mirror = vertex_process(process), flag("mirror", mirror)
        require_memory(100 * count("cycles", cycles) * process.pieces, f"{cycles:,} cycles")
        period, ends = process.t1 - process.t0, process.breakpoints
        cycle = np.arange(cycles)[:, None]
        backwards = process.t0 + process.t1 - ends[::-1]
        ends = np.where(mirror & (cycle % 2 == 1), backwards[1:], ends[1:]) + cycle * period
        self.outline = derived(
            process,
            [process.t0, *ends.ravel()],
            continuous=seamless(process) and (mirror or cycles == 1),
            steps=process.outline.steps,
        )

    def frame(self, piece: Index, t: Scalar) -> Frame:
        cycle, inner = jnp.divmod(piece, self.process.pieces)
        backwards = self.mirror & (cycle % 2 == 1)
        inner = jnp.where(backwards, self.process.pieces - 1 - inner, inner)
        share, (first, last) = progress(self, piece, t), self.process.span(inner)
        # Weights, not offsets, so that rounding cannot step outside the inner piece.
        share = jnp.where(backwards, 1 - share, share)
        return self.process.frame(inner, (1 - share) * first + share * last)


class Blended(AbstractWrapper):
    """Mixes the tasks of a `hold` process smoothly, so that there is no boundary to detect.

    Task k has the share `softmax(-(t - centre[k])^2 / (2 spread^2))`, where the spread is `width`
    times the mean length of a task. Every task thus has some share at all times, later ones too.
    The path is cut into `pieces` even pieces; by default one more than there are tasks, so that
    no cut falls where even tasks meet. Raise it for a narrow `width`.
    """

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)
    width: Scalar

    def __init__(
        self, process: AbstractProcess, width: Any = 0.5, pieces: int | None = None
    ) -> None:
        self.process = vertex_process(process)
        if not process.outline.hold:
            raise InputError(
                "Blended needs tasks, which stand still on each piece; this process moves. "
                "Cut it into tasks with Abrupt(process, at)."
            )
        self.width = hyperparameter("width", width, positive=True)
        task = nbytes(frame_shapes(process).select(process.outline.varying))
        require_memory(process.pieces * task, f"Blending {process.pieces:,} tasks")
        times = even_grid(process, process.pieces + 1 if pieces is None else pieces)
        self.outline = derived(process, times, hold=False, continuous=True)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        process, times = self.process, self.process.breakpoints
        tasks = jnp.arange(process.pieces, dtype="int32")
        centres = jnp.asarray((times[:-1] + times[1:]) / 2, self.width.dtype)
        spread = self.width * (self.t1 - self.t0) / process.pieces
        logits = -(((t.astype(centres.dtype) - centres) / spread) ** 2) / 2

        frames = jax.vmap(process.frame)(tasks, centres)
        stacks, known = varying_fields(frames, self.outline), label_weights(frames)
        fields = {}
        for name, stack in stacks.items():
            if name == "y":  # only the tasks that label a vertex have a say in its label
                voters = (known > 0) | ~(known > 0).any(0, keepdims=True)
                shares = jax.nn.softmax(jnp.where(voters, logits[:, None], -jnp.inf), axis=0)
                fields[name] = (shares[..., None] * stack).sum(0)
            else:
                mixed = jnp.tensordot(jax.nn.softmax(logits), stack, 1)
                fields[name] = jnp.minimum(mixed, 1) if name in ("present", *SPLITS) else mixed
        return take(frames, 0).replace(**fields)
