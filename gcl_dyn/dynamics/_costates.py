"""The costates, as one ODE that runs back from T.

With `h = R + <dL/dw, policy>`, the weights' costate obeys `(dL/dw)' = -dh/dw`. A data costate at
t gathers dh/dG over the future, but only for graphs from t on, and each later cost also remembers
graphs from before t. So the state holds the gathered total and, for each quadrature node, what
would have to be taken back; the kernel's weights at t then say how much of each is.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from .._arrays import Scalar, add
from ..costs import Batch, Context, Cost, Layout, Problem, Stack, Vector
from ..graphs import dense
from ..policies import AbstractPolicy
from ._displaced import Displaced
from ._term import AbstractTaskTerm
from ._trajectory import AbstractTrajectory, with_velocity

Fields = dict[str, Array]
_MOST_CHUNKS = 8
_LEAST_WEIGHT = 1e-12  # a node's sensitivity is its gradient over its weight, so none may be 0


class Costates(NamedTuple):
    """`nodes` and `expired` (what a window has let go of) have an entry for each cost."""

    value: Scalar
    weights: Vector
    total: Fields
    nodes: tuple[Fields | None, ...]
    expired: tuple[Fields | None, ...]
    memory: Any = None


class CostateTerm(AbstractTaskTerm):
    """L and its costates along a trajectory. With a `policy`, the weights react to a displacement.

    `channels` are the evaluation cost and then, if it differs, the policy's own. `resolution` is
    the earliest time after t0, counted in labelled time, at which costates will be read.
    """

    problem: Problem
    channels: tuple[Cost, ...]
    trajectory: AbstractTrajectory
    policy: AbstractPolicy | None
    effort: Scalar | None
    resolution: Scalar
    sampled: Fields
    pull_back: Callable[[Stack], tuple[Fields]]
    replayed: bool = eqx.field(static=True)

    @staticmethod
    def of(
        problem: Problem,
        *channels: Cost,
        trajectory: AbstractTrajectory,
        policy: AbstractPolicy | None = None,
        effort: Scalar | None = None,
        resolution: Any = None,
        fields: tuple[str, ...] | None = None,
        replayed: bool = False,
    ) -> CostateTerm:
        process, history = problem.process, problem.history
        layout = history.layout
        if fields is not None:  # a vertex that the loss does not read still has a costate
            layout = Layout.whole(
                process.topology, problem.frame(history.pieces[0], history.times[0]).x
            )
        fields = process.outline.varying if fields is None else fields
        # Each chunk adds a gradient the size of the whole past, so there must not be many.
        chunk_size = history.chunk_size * math.ceil(history.chunks / _MOST_CHUNKS)

        def sample(piece: Any, t: Scalar) -> Fields:
            return {name: dense(v) for name, v in problem.frame(piece, t).select(fields).items()}

        varying = tuple(dict.fromkeys(history.varying + fields))
        history = replace(
            history, layout=layout, varying=varying, chunk_size=chunk_size, disjoint=False
        )
        sampled = jax.vmap(sample)(history.pieces, history.times)
        # The past is prepared once; the field only pulls gradients back through that.
        stored, pull_back = jax.vjp(
            lambda given: history.store(problem.model, given).stored, sampled
        )
        history = replace(history, stored=stored)
        resolution = 1e-4 * (process.t1 - process.t0) if resolution is None else resolution
        problem, resolution = (
            replace(problem, history=history),
            jnp.asarray(resolution, problem.dtype),
        )
        parts = trajectory, policy, effort, resolution, sampled, pull_back
        return CostateTerm(problem, channels, *parts, replayed)

    @property
    def costs(self) -> tuple[Cost, ...]:
        return self.channels

    @property
    def jumps(self) -> np.ndarray:
        return np.union1d(super().jumps, self.trajectory.cuts[1:-1])

    def looks_back(self, channel: int) -> bool:
        return self.channels[channel].memory != "none" and not (self.replayed and channel > 0)

    def terminal_state(self) -> Costates:
        zeros: Any = jax.tree.map(jnp.zeros_like, self.sampled)
        graph, channels = (
            {name: stack[0] for name, stack in zeros.items()},
            range(len(self.channels)),
        )
        nodes = tuple(zeros if self.looks_back(i) else None for i in channels)
        windows = [self.looks_back(i) and self.channels[i].memory == "window" for i in channels]
        expired = tuple(graph if window else None for window in windows)
        weights = jnp.zeros_like(self.problem.initial)
        return Costates(jnp.zeros((), weights.dtype), weights, graph, nodes, expired)

    def vf(self, t: Any, y: Costates, args: Any) -> Costates:
        t, context = self.locate(t, args)
        weights = self.trajectory.around(t) if context.weights is None else context.weights
        return _field(self, t, y, replace(context, weights=None), weights)

    def data_costates(self, t: Any, y: Costates, args: Any = None) -> Fields:
        """`dL/dG` for each field. For a window, subtract `overhang` at `t + timescale` from it."""
        t, context = self.locate(t, args)
        costates = y.total
        for cost, nodes, expired in zip(self.channels, y.nodes, y.expired, strict=True):
            if nodes is not None:
                costates = add(costates, _combine(self._before(cost, t, context), nodes), -1)
            if expired is not None:
                costates = add(costates, expired)
        return costates

    def overhang(self, t: Any, y: Costates, args: Any = None) -> tuple[Fields | None, ...]:
        """For each window, what `data_costates` at `t - timescale` takes back beyond its reach."""
        t, context = self.locate(t, args)
        return tuple(
            expired
            and add(expired, _combine(self._before(cost, t - cost.timescale, context), nodes), -1)
            for cost, nodes, expired in zip(self.channels, y.nodes, y.expired, strict=True)
        )

    def _before(self, cost: Cost, t: Scalar, context: Context) -> Array:
        """How much of each node lies before t, in the units of the state's `nodes`."""
        timeline = self.problem.timeline
        if cost.memory == "exponential":
            return timeline.past(cost, t, context.piece).ravel()
        return timeline.panels.integral(t).ravel() / (
            cost.timescale if cost.memory == "window" else 1
        )

    def _batch(
        self, problem: Problem, channel: int, t: Scalar, context: Context, stored: Any
    ) -> Batch:
        cost, context = self.channels[channel], context if channel > 0 else context.true_past
        problem = replace(problem, history=replace(problem.history, stored=stored))
        batch = problem.batch(cost, t, context)
        if not self.looks_back(channel):
            return batch
        return replace(
            batch, groups=(replace(batch.groups[0], weights=self._weights(cost, t, context)),)
        )

    def _weights(self, cost: Cost, t: Scalar, context: Context) -> Array:
        """The nodes' weights in J, which are 0 only on panels that have not begun."""
        timeline = self.problem.timeline
        weights = timeline.weights(cost, t, context.piece)
        begun = jnp.arange(len(weights)) <= timeline.panels.panel_at(t, context.piece)
        return jnp.where(
            begun[:, None] & (abs(weights) < _LEAST_WEIGHT), _LEAST_WEIGHT, weights
        ).ravel()


@eqx.filter_jit
def _field(
    term: CostateTerm, t: Scalar, y: Costates, context: Context, path: Callable[[Scalar], Vector]
) -> Costates:
    def hamiltonian(
        weights: Vector, today: Fields, stored: tuple, memory: Any
    ) -> tuple[Scalar, Scalar]:
        problem = replace(term.problem, process=Displaced(term.problem.process, today))
        now = replace(context, memory=eqx.combine(memory, context.memory))
        batches = [term._batch(problem, i, t, now, stack) for i, stack in enumerate(stored)]
        parameters = problem.parameters(weights)
        if term.policy is None:
            cost = batches[0].value(parameters)
            return cost, cost
        cost, gradient = term.policy.gradient(batches[-1], parameters)
        cost = cost if len(batches) == 1 else batches[0].value(parameters)
        return cost + y.weights @ term.policy.velocity(weights, ravel_pytree(gradient)[0]), cost

    weights, velocity = with_velocity(path, t)
    stored = tuple(None if nodes is None else term.problem.history.stored for nodes in y.nodes)
    today, memory = (
        jax.tree.map(jnp.zeros_like, y.total),
        eqx.filter(context.memory, eqx.is_inexact_array),
    )
    gradients, running = jax.grad(hamiltonian, (0, 1, 2, 3), has_aux=True)(
        weights, today, stored, memory
    )
    in_weights, total, in_nodes, in_memory = gradients
    if term.effort is not None:
        running = running + term.effort / 2 * (velocity @ velocity)

    nodes, expired = [], []
    for cost, gradient, state, window in zip(
        term.channels, in_nodes, y.nodes, y.expired, strict=True
    ):
        if gradient is None:
            nodes.append(None)
            expired.append(None)
            continue
        (gradient,), node_weights = term.pull_back(gradient), term._weights(cost, t, context)
        node_weights = jnp.where(node_weights == 0, 1, node_weights)
        total = add(total, _combine(jnp.ones_like(node_weights), gradient))
        lagging = term._before(cost, t - cost.timescale, context) / node_weights
        expired.append(None if window is None else _combine(lagging, gradient))
        if cost.memory == "mean":
            # The sum grows like log(t - t0); nobody reads it below the resolution.
            node_weights = node_weights * jnp.maximum(
                term.problem.timeline.elapsed(t), term.resolution
            )
        rate = {
            name: g / node_weights.reshape(-1, *[1] * (g.ndim - 1)) for name, g in gradient.items()
        }
        nodes.append(
            add(rate, state, -1 / cost.timescale) if cost.memory == "exponential" else rate
        )
    rates = Costates(running, in_weights, total, tuple(nodes), tuple(expired), in_memory)
    return jax.tree.map(jnp.negative, rates)


def _combine(weights: Array, stacks: Any) -> Fields:
    return {name: jnp.tensordot(weights, stack, 1) for name, stack in stacks.items()}
