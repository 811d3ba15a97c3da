"""The terms of the GCL ODE at the save times, from one backward pass."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from .._arrays import Scalar, add, cast, take, traced
from .._errors import InputError, require_memory
from ..costs import Context
from ..graphs import SOURCES
from ._costates import Costates, CostateTerm, Fields
from ._course import Course
from ._displaced import Displaced, jump
from ._integrator import Integrator, Outcome
from ._recipe import Recipe
from ._schedule import Segment, snap
from ._term import GCLTerm
from ._trajectory import Held, with_velocity

PARTS = (*SOURCES, "weights")


def backward_pass(
    recipe: Recipe,
    course: Course,
    saves: np.ndarray,
    cost: Array,
    fields: tuple[str, ...] | None = None,
) -> tuple[dict[str, Array], Outcome]:
    """The terms and jumps. With `fields`, also their costates, and the parts by vertex and edge."""
    term, schedule, problem = course.term, course.schedule, course.problem
    channels: tuple[Any, ...] = (course.cost,)
    if isinstance(term, GCLTerm) and recipe.flows and (term.evaluation or recipe.replay):
        channels += (term.cost,)
    windows = [channel.timescale if channel.memory == "window" else None for channel in channels]
    if traced([windows]):
        raise InputError("The terms need a window's timescale as a plain number, not a traced one.")

    # A window lets go of each graph one timescale later, so the state is needed then too.
    lags = [0, *(0 if window is None else float(window) for window in windows)]
    wanted = [snap(np.minimum(saves + lag, schedule.cuts[-1]), schedule.times) for lag in lags]
    times = np.unique(np.concatenate(wanted))
    segments, (row, column) = schedule.segments(times)
    places = [np.searchsorted(times, part) for part in wanted]
    topology, outline = problem.process.topology, problem.process.outline
    graph = topology.edges + topology.vertices * (
        outline.features * ("x" in (fields or outline.varying)) + outline.outputs
    )
    require_memory(
        4.0 * graph * (segments.saves.size + 40 * len(problem.history.times)), "The costates"
    )

    return _backward(
        replace(course, index=(row[places[0]], column[places[0]])),
        channels,
        recipe.integrator.explicit(),
        (recipe.flows, recipe.replay if recipe.flows else None),
        segments,
        tuple((row[at], column[at]) for at in places[1:]),
        None if recipe.side == "left" else cost,
        fields,
    )


@eqx.filter_jit
def _backward(
    course: Course,
    channels: tuple,
    integrator: Integrator,
    feedback: tuple[bool, Any],
    segments: Segment,
    lagged: tuple,
    cost: Array | None,
    fields: tuple[str, ...] | None,
) -> tuple[dict[str, Array], Outcome]:
    problem, (reacts, replay), trajectory = course.problem, feedback, course.trajectory
    assert trajectory is not None
    segments = cast(segments, problem.dtype)
    elapsed = jax.vmap(problem.timeline.elapsed)(segments.saves.ravel())
    term = CostateTerm.of(
        problem,
        *channels,
        trajectory=trajectory,
        policy=course.term.policy if reacts else None,  # pyright: ignore[reportAttributeAccessIssue]
        effort=getattr(course.term, "effort", None),
        resolution=jnp.where(elapsed > 0, elapsed, problem.process.t1 - problem.process.t0).min(),
        fields=fields,
        replayed=replay is not None,
    )

    def retreat(y: Costates, record: tuple[Segment, Any]) -> tuple[Costates, tuple]:
        (piece, start, end, saves), memory = record
        if replay is not None:
            y = _unabsorb(term, replay, memory, y, piece, start, end)
        weights = trajectory.around((start + end) / 2)
        context = Context(piece, problem.seen[piece], start, memory, weights)
        # Diffrax compiles a dozen kernels for each leaf of a state, so it gets two.
        packed, unpack = _pack(y)

        def field(t: Any, packed: tuple, _: Any) -> tuple:
            return _pack(term.vf(t, unpack(packed), context))[0]

        def read(t: Any, packed: tuple, _: Any) -> tuple:
            y = unpack(packed)
            return y.weights, term.data_costates(t, y, context), term.overhang(t, y, context)

        options: dict[str, Any] = dict(saves=saves[::-1], read=read, kinks=term.kinks)
        result = integrator.adapt(diffrax.ODETerm(field), end, start, packed, **options)
        return unpack(result.end), (take(result.saved, slice(None, None, -1)), result.outcome)

    memories = course.record.memory if replay is not None else None
    unread = jax.tree.map(
        lambda a: jnp.zeros_like(a[0]), eqx.filter(memories, eqx.is_inexact_array)
    )
    terminal = term.terminal_state()._replace(memory=unread)
    _, (saved, outcomes) = jax.lax.scan(retreat, terminal, (segments, memories), reverse=True)

    def at_save(where: tuple) -> dict[str, Array]:
        index, later, running = where
        in_weights, in_data, _ = take(saved, index)
        for overhang, place in zip(saved[2], later, strict=True):
            in_data = in_data if overhang is None else add(in_data, take(overhang, place), -1)
        segment = take(segments, index[0])._replace(saves=segments.saves[index])
        return _contract(term, segment, in_weights, in_data, running, detailed=fields is not None)

    series = jax.lax.map(at_save, (course.index, lagged, cost))
    return series, take(outcomes, slice(None, None, -1)).first()


def _pack(y: Costates) -> tuple[tuple[Array, Array], Callable[[tuple], Costates]]:
    """The weights' costate, and one vector with all the rest."""
    rest, unravel = ravel_pytree(y._replace(weights=None))
    return (y.weights, rest), lambda packed: unravel(packed[1])._replace(weights=packed[0])


def _unabsorb(
    term: CostateTerm, replay: Any, memory: Any, y: Costates, piece: Any, start: Scalar, end: Scalar
) -> Costates:
    """Pass the memory's costate back to the graph that it copied, and to the memory before."""
    problem = term.problem

    def absorb(floats: Any, offset: Fields) -> Any:
        moved = replace(problem, process=Displaced(problem.process, offset))
        scene = moved.scene(term.channels[-1], end, problem.context(piece), problem.initial)
        after = replay.absorb(eqx.combine(floats, memory), scene, start, end)
        return eqx.filter(after, eqx.is_inexact_array)

    arguments = eqx.filter(memory, eqx.is_inexact_array), jax.tree.map(jnp.zeros_like, y.total)
    in_memory, in_graph = jax.vjp(absorb, *arguments)[1](y.memory)
    return y._replace(memory=in_memory, total=add(y.total, in_graph))


def _contract(
    term: CostateTerm,
    segment: Segment,
    in_weights: Array,
    in_data: Fields,
    cost: Any,
    *,
    detailed: bool,
) -> dict[str, Array]:
    """Pair the costates at one time, `segment.saves`, with the velocities and the jumps there."""
    problem, trajectory, (piece, start, end, t) = term.problem, term.trajectory, segment
    process = problem.process
    weights, speed = with_velocity(trajectory.around((start + end) / 2), t)
    if cost is None:
        cost = problem.batch(term.channels[0], t, problem.context(piece)).value(
            problem.parameters(weights)
        )
    running = cost if term.effort is None else cost + term.effort / 2 * (speed @ speed)

    leap = jnp.zeros_like(weights)
    if not trajectory.continuous:
        before = trajectory(t) if isinstance(trajectory, Held) else trajectory.around(t, "left")(t)
        leap = jnp.where(t == start, weights - before, 0)
    jumps = t == process.span(piece)[0].astype(t.dtype)
    changes = {
        "term": (process.velocity(piece, t), speed),
        "jump": ({name: jnp.where(jumps, v, 0) for name, v in jump(process, piece).items()}, leap),
    }
    series, topology = {}, process.topology
    sizes = dict(edges=topology.edges, targets=topology.labels)
    for kind, (data, moved) in cast(changes, t.dtype).items():
        series[f"{kind}_weights"] = in_weights @ moved
        for source, names in SOURCES.items():
            size = sizes.get(source, process.topology.vertices)
            products = (in_data[name] * data[name] for name in names if name in data)
            local = sum(
                (p if p.ndim == 1 else p.sum(1) for p in products), jnp.zeros(size, t.dtype)
            )
            series[f"{kind}_{source}"] = local.sum()
            if detailed:
                series[f"local_{kind}_{source}"] = local
    series["value_rate"] = -running - sum(series[f"term_{part}"] for part in PARTS)
    if detailed:
        series |= {f"costate_{name}": v for name, v in (in_data | {"weights": in_weights}).items()}
    return series
