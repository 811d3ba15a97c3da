"""Causal attribution: why the current task's loss changed, without knowing the future."""

from dataclasses import replace
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._arrays import Scalar, cast, take
from ..costs import Cost, Problem, Vector
from ..graphs import SOURCES
from ._integrator import PRECISION, Integrator, Outcome
from ._schedule import Schedule, Segment
from ._solution import Solution
from ._terms import PARTS
from ._trajectory import AbstractTrajectory, Held

# A segment opens with the graph's jump, then the weights' jump; then both move with time.
_GRAPH, _WEIGHTS, _TIME = range(3)


def shifts(solution: Solution) -> dict[str, np.ndarray]:
    """Split the change in `solution.loss` among features, edges, vertices, targets and weights.

    At each save time `shift_<part>` is a rate, such as `<dl/dx, dx/dt>`, and `shifted_<part>` the
    part's total since t0, jumps included; the totals sum to the change in the loss. A jump is
    crossed along a straight line. What new classes add to the loss counts under targets.
    """
    course, recipe, trajectory = solution.course, solution.recipe, solution.trajectory
    schedule = Schedule.of(recipe.process, trajectory.cuts)
    segments, index = schedule.segments(np.asarray(solution.t), recipe.side)
    arguments = course.problem, course.cost, trajectory, recipe.integrator.explicit()
    with jax.default_matmul_precision(PRECISION):
        (totals, rates), outcome = jax.device_get(_shifts(*arguments, segments, index))
    outcome.check(recipe.process.outline.clock.origin)
    series = {f"shift_{part}": rates[:, i] for i, part in enumerate(PARTS)}
    return series | {f"shifted_{part}": totals[:, i] for i, part in enumerate(PARTS)}


@eqx.filter_jit
def _shifts(
    problem: Problem,
    cost: Cost,
    trajectory: AbstractTrajectory,
    integrator: Integrator,
    segments: Segment,
    index: tuple,
) -> tuple[tuple[Array, Array], Outcome]:
    segments, varying = cast(segments, problem.dtype), problem.process.outline.varying
    # The parts are large and cancel, and their errors add up over every jump.
    integrator = replace(integrator, rtol=integrator.rtol / 100, atol=integrator.atol / 10)
    held = isinstance(trajectory, Held)

    def cross(total: Array, segment: Segment) -> tuple[Array, Any]:
        piece, start, end, saves = segment
        fresh = start == problem.process.span(piece)[0].astype(start.dtype)
        earlier = jnp.where(fresh, jnp.maximum(piece - 1, 0), piece)
        path, old_frame = trajectory.around((start + end) / 2), problem.frame(earlier, start)
        old_weights = trajectory(start) if held else trajectory.around(start, "left")(start)

        def loss(fields: dict, weights: Vector, known: Any = piece) -> Scalar:
            frame = old_frame.replace(**fields)
            outputs = problem.outputs(weights, frame)
            mass = frame.mass(problem.process.topology)
            return problem.loss(cost, problem.seen[known]).mean(outputs, frame.y, mass)

        def state(s: Scalar, phase: Any) -> tuple[dict, Vector]:
            graph, weights, time = (
                jnp.where(phase == p, s, phase > p) for p in (_GRAPH, _WEIGHTS, _TIME)
            )
            t = start + time * (end - start)
            old, new = old_frame.select(varying), problem.frame(piece, t).select(varying)
            fields = {name: (1 - graph) * old[name] + graph * new[name] for name in varying}
            return fields, (1 - weights) * old_weights + weights * path(t)

        def parts(s: Any, y: Any, phase: Any) -> Float[Array, " parts"]:
            point, (velocity, speed) = jax.jvp(lambda s: state(s, phase), (s,), (jnp.ones_like(s),))
            in_data, in_weights = jax.grad(loss, (0, 1))(*point)
            products = {name: jnp.vdot(in_data[name], velocity[name]) for name in varying}
            data = [
                sum((products.get(name, 0) for name in names), 0 * s) for names in SOURCES.values()
            ]
            return jnp.stack([*data, in_weights @ speed])

        def integrate(phase: Any) -> Any:
            zero, fractions = jnp.zeros_like(start), jnp.clip((saves - start) / (end - start), 0, 1)
            term, y0 = diffrax.ODETerm(parts), jnp.zeros_like(total)
            return integrator.adapt(
                term, zero, zero + 1, y0, phase, saves=fractions, first_step=zero + 0.5
            )

        results = jax.lax.map(integrate, jnp.arange(3))
        graph_jump, weight_jump, drift = results.end
        # The line does not see the classes grow, nor a loss start from having no labels.
        new_frame = problem.frame(piece, start)
        after, before = (
            loss(problem.frame(k, problem.labelled_time(k, start)).select(varying), old_weights, k)
            for k in (piece, earlier)
        )
        unseen = (problem.seen[earlier] != problem.seen[piece]).any()
        unseen |= ~(problem.labelled(old_frame) & problem.labelled(new_frame))
        graph_jump = graph_jump.at[PARTS.index("targets")].add(
            unseen * (after - before - graph_jump.sum())
        )

        opened = total + graph_jump + weight_jump
        totals = opened[None] + results.saved[_TIME]
        totals = jnp.where(held & (saves == start)[:, None], total[None], totals)
        rates = jax.lax.map(lambda t: parts((t - start) / (end - start), None, _TIME), saves)
        outcome = Outcome(results.outcome.first().status, start)
        return opened + drift, ((totals, rates / (end - start)), outcome)

    _, (series, outcomes) = jax.lax.scan(cross, jnp.zeros(len(PARTS), problem.dtype), segments)
    return take(series, index), outcomes.first()
