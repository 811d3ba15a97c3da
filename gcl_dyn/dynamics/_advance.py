"""The one loop: a learner advances through a segment. Everything that trains goes through here."""

from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from .._arrays import Scalar, cast
from ..costs import AbstractPenalty, AbstractReplay, Context, Memory, Vector
from ._integrator import Integrator, Outcome, Status
from ._schedule import Segment
from ._term import GCLTerm, State


class Learner(NamedTuple):
    """All that is carried from one segment to the next, random keys included."""

    weights: Vector
    solver_state: Any
    memory: Memory | None
    penalty: Any
    seen: Bool[Array, " outputs"]
    step_size: Scalar
    outcome: Outcome


class Record(NamedTuple):
    """What a segment leaves behind. Cost is counted from the segment's start."""

    end: State
    saved: State
    steps: Int[Array, ""]
    interpolation: Any = None
    memory: Memory | None = None


class Method(eqx.Module):
    """How a learner learns. With `dense_steps` it records enough to revisit any time."""

    term: GCLTerm
    integrator: Integrator
    replay: AbstractReplay | None = None
    penalty: AbstractPenalty | None = None
    dense_steps: int | None = eqx.field(static=True, default=None)

    def learner(self) -> Learner:
        """A learner that has seen nothing."""
        term, problem = self.term, self.term.problem
        y0, t0 = term.initial_state(), jnp.asarray(problem.process.t0, problem.dtype)
        state = (
            self.integrator.solver.init(term, t0, t0, y0, None)
            if self.integrator.discrete
            else None
        )
        seen, step_size = jnp.zeros_like(problem.seen[0]), jnp.zeros_like(t0)
        scene = problem.scene(term.cost, t0, Context(jnp.int32(0), seen), y0.weights)
        memory, penalty = (part and part.empty(scene) for part in (self.replay, self.penalty))
        outcome = Outcome.of(False, 0, t0)
        return Learner(y0.weights, state, memory, penalty, seen, step_size, outcome)

    def advance(self, learner: Learner, segment: Segment) -> tuple[Learner, Record]:
        term, integrator = self.term, self.integrator
        piece, start, end, saves = cast(segment, term.problem.dtype)
        term = term.nearby(piece, *(term.costs[-1:] if self.replay else term.costs))
        problem = term.problem
        seen = learner.seen | problem.seen[piece]
        memory, penalty = learner.memory, learner.penalty
        if self.replay is not None and memory is not None and self.replay.condenses:
            scene = problem.scene(term.cost, end, Context(piece, seen), learner.weights)
            memory = replace(memory, today=self.replay.offer(scene, start, end, memory.key))
        context = Context(
            piece, seen, start, memory, penalty=self.penalty and (self.penalty, penalty)
        )
        y0, state = State(learner.weights, jnp.zeros_like(start)), None
        if integrator.fixed:
            result, state = integrator.step(
                term, start, end, y0, context, learner.solver_state, saves
            )
        else:
            stop = jnp.where(learner.outcome.status == 0, end, start)  # after a failure, do no work
            guess = jnp.where(learner.step_size > 0, learner.step_size, (end - start) / 16)
            result = integrator.adapt(
                term,
                start,
                stop,
                y0,
                context,
                saves=jnp.minimum(saves, stop),
                first_step=guess * jnp.sign(stop - start),
                kinks=term.kinks,
                dense_steps=self.dense_steps,
            )
        finite = jnp.isfinite(result.end.spent) & jnp.isfinite(result.end.weights).all()
        outcome = learner.outcome.then(result.outcome).then(
            Outcome.of(~finite, Status.NOT_FINITE, end)
        )

        scene = problem.scene(term.cost, end, context, result.end.weights)
        if self.replay is not None and memory is not None:
            memory = self.replay.absorb(memory, scene, start, end)
        if self.penalty is not None:
            penalty = self.penalty.absorb(penalty, scene, end - start)
        step_size = 2 * (end - start) / jnp.maximum(result.steps, 1).astype(end.dtype)
        record = Record(result.end, result.saved, result.steps)
        if self.dense_steps is not None:
            record = record._replace(interpolation=result.interpolation, memory=learner.memory)
        return Learner(result.end.weights, state, memory, penalty, seen, step_size, outcome), record
