"""A process and a model, made ready to give the cost at any time."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from .._arrays import Scalar, cast, traced
from .._errors import InputError
from ..graphs import Frame, SparseMatrix
from ..models import AbstractConvolution, Model, dropouts
from ..processes import AbstractProcess, Index
from ._batch import Batch, Group, Parameters, Scales
from ._checks import check_nodes, check_parts, check_quadrature, first_frame, validity
from ._cost import Cost, Timeline
from ._losses import Loss
from ._memory import Memory
from ._penalties import AbstractPenalty
from ._quadrature import Quadrature, Weights
from ._samples import STORED, Samples
from ._scene import Scene, outputs_on
from ._stack import Layout

Vector = Float[Array, " parameters"]
_CHUNK = 2**19  # numbers that one pass should work on: enough to hide overhead, and cache-sized
_WHOLE_PANEL = 4  # chunks' worth, up to which a panel is not split


class Context(eqx.Module):
    """What a term needs besides the time, and gets through `args`.

    `start` is where the replay memory ends; today's graph stands in for the time since. `weights`
    is the segment of a given trajectory that the time is in. `penalty` comes with its state.
    """

    piece: Index
    seen: Bool[Array, " outputs"]
    start: Scalar | None = None
    memory: Memory | None = None
    weights: Callable[[Scalar], Vector] | None = None
    penalty: tuple[AbstractPenalty, Any] | None = None

    @property
    def true_past(self) -> Context:
        return Context(self.piece, self.seen)


class Problem(eqx.Module):
    """Everything that depends on the data alone is computed here, once.

    `model` holds the initial weights, whose precision is that of all the arithmetic. `seen` lists
    the classes met up to each piece. `reach` is the most panels that the costs weigh on one piece,
    where that is known to be few of them.
    """

    process: AbstractProcess
    model: Model
    history: Samples
    timeline: Timeline
    seen: Bool[Array, "pieces outputs"]
    initial: Vector
    reach: int | None = eqx.field(static=True, default=None)

    @staticmethod
    def of(
        process: AbstractProcess,
        model: Model,
        costs: tuple[Cost, ...],
        quadrature: Quadrature | None = None,
        *,
        store: tuple[Cost, ...] | None = None,
        prune: bool = True,
    ) -> Problem:
        """Check that the parts fit, and prepare the past if a cost (in `store`) looks back."""
        frame = check_parts(process, model, costs)
        pattern = _sparse_pattern(process) if isinstance(frame.x, SparseMatrix) else None
        quadrature = Quadrature.of(process) if quadrature is None else quadrature
        check_quadrature(process, quadrature)
        # Random draws go by row, and must be the same under a trace, which cannot prune.
        layout = Layout(process.topology, feature_pattern=pattern)
        if prune and not dropouts(model):
            layout = Layout.pruned(process, model, pattern)
        looks_back = any(cost.memory != "none" for cost in store or costs)
        narrow = any(cost.memory == "window" for cost in costs)
        prepared = _prepare(process, model, layout, quadrature, looks_back, narrow)
        times, pieces, stored, chunk_size, timeline, seen, initial, valid = prepared
        if not traced(times):
            check_nodes(np.asarray(times), jax.device_get(valid))
            if not np.asarray(timeline.labelled).any():
                raise InputError("No target ever has a training label: check y, train and present.")
        process, layout = cast((process, layout), initial.dtype)
        outline = process.outline
        history = Samples(
            process, layout, pieces, times, outline.varying, chunk_size, outline.disjoint, stored
        )
        reach = _reach(process.breakpoints, timeline.panels, store or costs)
        return Problem(process, model, history, timeline, seen, initial, reach)

    @property
    def dtype(self) -> Any:
        return self.initial.dtype

    def parameters(self, weights: Vector) -> Parameters:
        return ravel_pytree(eqx.filter(self.model, eqx.is_inexact_array))[1](weights)

    def model_with(self, weights: Vector) -> Model:
        return eqx.combine(self.parameters(weights), self.model)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return cast(self.process.frame(piece, t), self.dtype)

    def labelled(self, frame: Frame) -> Bool[Array, ""]:
        return frame.mass(self.process.topology).sum() > 0

    def labelled_time(self, piece: Index, t: Scalar) -> Scalar:
        """`t` or, where the labels fade out just then, a time beside it: the loss has a limit."""
        if self.process.outline.hold:
            return t
        frame, middle = (
            self.frame(piece, t),
            jnp.stack(self.process.span(piece)).mean().astype(t.dtype),
        )
        beside = t + 4 * float(np.finfo(t.dtype).eps) ** 0.5 * (middle - t)
        return jnp.where(self.labelled(frame), t, beside)

    def context(self, piece: Index) -> Context:
        return Context(piece, self.seen[piece])

    def loss(self, cost: Cost, seen: Bool[Array, " outputs"]) -> Loss:
        default = "cross-entropy" if self.process.outline.classes else "squared"
        return Loss(cost.loss or default, seen, self.process.outline.head)

    def outputs(self, weights: Vector, frame: Frame) -> Float[Array, "targets outputs"]:
        """The model's outputs on every target of one frame."""
        return outputs_on(self.model_with(weights), self.process.topology, frame)

    def scene(self, cost: Cost, t: Scalar, context: Context, weights: Vector) -> Scene:
        frame = self.frame(context.piece, self.labelled_time(context.piece, t))
        process, loss = self.process, self.loss(cost, context.seen)
        return Scene(self.model_with(weights), frame, process.topology, loss, process.outline)

    def nearby(self, piece: Index, *costs: Cost) -> Problem:
        """Only the panels that these costs weigh on a piece, so that its work ignores the rest."""
        panels, history = self.timeline.panels, self.history
        total, nodes = len(panels.starts), panels.nodes
        size = panels.widest if all(cost.memory == "none" for cost in costs) else self.reach
        if size is None or size >= total or any(cost.horizon is None for cost in costs):
            return self
        first = jnp.maximum(jnp.searchsorted(panels.pieces, piece, "right") - size, 0)

        def cut(array: Array, each: int = 1) -> Array:
            shared = len(array) == 1
            return (
                array if shared else jax.lax.dynamic_slice_in_dim(array, first * each, size * each)
            )

        timeline = jax.tree.map(cut, self.timeline)
        parts = jax.tree.map(
            lambda a: cut(a, nodes), (history.pieces, history.times, history.stored)
        )
        history = dataclasses.replace(
            history,
            **dict(zip(("pieces", "times", "stored"), parts, strict=True)),
            chunk_size=min(history.chunk_size, size * nodes),
        )
        # A timescale that was raised after `of` must give NaN, and not pass for a shorter one.
        begun = panels.starts[jnp.searchsorted(panels.pieces, piece)] - panels.starts[first]
        covered = (first == 0) | jnp.stack([begun >= cost.horizon for cost in costs]).all()
        ends = jnp.where(covered, timeline.panels.ends, jnp.nan)
        timeline = eqx.tree_at(lambda line: line.panels.ends, timeline, ends)
        return dataclasses.replace(self, history=history, timeline=timeline)

    def batch(self, cost: Cost, t: Scalar, context: Context, *, reused: bool = False) -> Batch:
        """`J(t, .)`. A batch that will be `reused` for many passes is worth preparing in full."""
        piece, memory, layout = context.piece, context.memory, self.history.layout
        now = self.labelled_time(piece, t)
        frame, samples = self.frame(piece, now), Samples.one(self.process, layout, piece, now)
        replayed = []
        if cost.memory == "none":
            weights = cost.current[None]
        elif memory is None or context.start is None:
            samples, weights = self.history, self.timeline.weights(cost, t, piece).ravel()
        else:
            since = jnp.where(self.labelled(frame), t - context.start, 0)
            elapsed = jax.lax.stop_gradient(memory.elapsed) + since  # no data can move it
            recent = Quadrature(context.start[None], t[None] + 1, piece[None], 1)
            weights = cost.current + cost.past(recent, t, elapsed)[0] + cost.share_of_today(elapsed)
            replayed = [memory.group(self.model, cost, t, elapsed, weights[0])]
        groups = [Group(samples, weights, Scales.of(frame, layout)), *replayed]
        if memory is not None and memory.today is not None:
            groups = replayed  # today's task is among the copies
        for i, group in enumerate(groups):
            if reused and group.samples is not self.history:
                groups[i] = dataclasses.replace(group, samples=group.samples.store(self.model))
        skeleton = eqx.filter(self.model, eqx.is_inexact_array, inverse=True)
        widths = frame.x.shape[1], frame.edge_x.shape[1]
        loss, penalty = self.loss(cost, context.seen), None
        if context.penalty is not None:
            method, state = context.penalty
            penalty = method.bind(state, self.scene(cost, t, context, self.initial))
        return Batch(tuple(groups), skeleton, loss, cost.ridge, *widths, penalty)

    def node_losses(self, loss: Loss, weights: Vector, wanted: Weights) -> Weights:
        """The loss at each node of the true past, at least wherever `wanted` is not 0."""
        group = Group(self.history, wanted.ravel(), None)  # pyright: ignore[reportArgumentType]
        return group.losses(self.model_with(weights), loss).reshape(wanted.shape)


@eqx.filter_jit
def _prepare(
    process: AbstractProcess,
    model: Model,
    layout: Layout,
    quadrature: Quadrature,
    store: bool,
    narrow: bool,
) -> tuple:
    initial = ravel_pytree(eqx.filter(model, eqx.is_inexact_array))[0]
    process, quadrature = cast((process, quadrature), initial.dtype)
    outline, nodes = process.outline, quadrature.nodes
    times, pieces = quadrature.times.ravel(), quadrature.pieces.repeat(nodes)
    history = Samples(process, layout, pieces, times, outline.varying, len(times), outline.disjoint)

    stack = eqx.filter_eval_shape(history.store, model).stored
    size = sum(leaf.size for leaf in jax.tree.leaves(stack) if leaf.shape[0] > 1)
    width = model.first_layer.shape[1] if isinstance(model, AbstractConvolution) else 32
    shared = all(leaf.shape[0] == 1 for leaf in (stack.x, stack.phi, stack.edge_x, stack.present))
    fitting = _CHUNK // (4 * stack.phi.shape[1] + (width + 16) * stack.present.shape[1])
    if outline.hold:  # a pass weighs only some of its last chunk, so that should be a small share
        fitting = int(np.clip(0 if narrow else len(times) // 8, fitting // 16, fitting))
    chunk_size = len(times) if shared else _chunk_size(fitting, nodes, len(times))
    stored = history.store(model).stored if store and size <= STORED else None

    def survey(node: tuple[Index, Scalar]) -> tuple[Scalar, dict[str, Array]]:
        frame = process.frame(*node)
        return frame.mass(process.topology).sum(), validity(frame, outline.varying)

    mass, valid = jax.lax.map(survey, (pieces, times))
    labelled = (mass.reshape(-1, nodes) > 0).any(1)
    met = jax.lax.map(process.classes_in, jnp.arange(process.pieces, dtype="int32"))
    seen = jnp.cumsum(met, 0) > 0
    return times, pieces, stored, chunk_size, Timeline(quadrature, labelled), seen, initial, valid


def _reach(breakpoints: np.ndarray, panels: Quadrature, costs: tuple[Cost, ...]) -> int | None:
    horizons = [cost.horizon for cost in costs]
    if traced((horizons, panels)) or any(horizon is None for horizon in horizons):
        return None
    starts, pieces = jax.device_get((panels.starts, panels.pieces))
    own = np.searchsorted(pieces, np.arange(len(breakpoints)))
    # The slack covers rounding, and a power of 2 lets similar timescales share a compilation.
    since = starts[own[:-1]] - 1.001 * max(map(float, horizons)) - 4 * np.spacing(abs(starts).max())
    needed = (own[1:] - np.maximum(np.searchsorted(starts, since, "right") - 1, 0)).max()
    reach = 1 << int(needed - 1).bit_length()
    return reach if 2 * reach <= len(starts) else None


def _chunk_size(fitting: int, nodes: int, graphs: int) -> int:
    """Whole panels, or an equal part of one."""
    if fitting >= nodes:
        return min(fitting // nodes * nodes, graphs)
    return max(size for size in range(1, max(_WHOLE_PANEL * fitting, 1) + 1) if nodes % size == 0)


@eqx.filter_jit
def _sparse_pattern(process: AbstractProcess) -> Any:
    x: Any = first_frame(process).x
    return x.pattern
