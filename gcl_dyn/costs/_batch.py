"""J as a weighted sum of losses over a batch of graphs. This is all that a policy sees."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from .._arrays import Scalar, add, squared_norm, stream
from ..graphs import Frame, dense, squared_rows
from ..models import Model, with_dropout
from ._losses import Loss
from ._samples import Augmentation, Excerpt, Samples
from ._stack import Layout, Move, Stack

Parameters = PyTree[Array]
Moves = tuple[Move, ...]

# Without this, reverse mode would keep a copy of all the graphs for each chunk.
_recomputed = partial(jax.checkpoint, prevent_cse=False)


class Point(NamedTuple):
    """Weights, with the products `x @ W` that several passes can share; or a gradient in both."""

    parameters: Parameters
    projected: tuple[Array | None, ...]


class Scales(NamedTuple):
    """What relative moves are measured by: today's squared feature norms and labelled mass."""

    features: Float[Array, " inputs"]
    edge_x: Float[Array, " edges"]
    labels: Scalar

    @staticmethod
    def of(frame: Frame, layout: Layout) -> Scales:
        squares, inputs = squared_rows(frame.x), layout.feature_rows
        if inputs is None and layout.blocks is not None:
            inputs = layout.blocks.inputs
        return Scales(
            squares if inputs is None else squares[inputs],
            (frame.edge_x**2).sum(1),
            jnp.maximum(frame.mass(layout.topology).sum(), 1),
        )


class Group(eqx.Module):
    """Weighted graphs on one topology, which one move displaces together.

    `emphasis` multiplies each target's share of the loss, in a replay or a minibatch. Random rows
    of `noise` are added to the features at each descent step.
    """

    samples: Samples
    weights: Float[Array, " graphs"]
    scales: Scales
    emphasis: Float[Array, " targets"] | None = None
    noise: Float[Array, "draws features"] | None = None

    def sweep(self, model: Model, function: Callable[[Stack, Array], Any], zero: Any) -> Any:
        """Sum `function(stack, weights)` over the chunks that have any weight."""
        weights = self.samples.by_chunk(self.weights)
        if self.samples.chunks == 1:
            return function(self.samples.chunk(model, 0), weights[0])

        @_recomputed
        def step(total: Any, index: Array) -> tuple[Any, None]:
            def include(total: Any) -> Any:
                return add(total, function(self.samples.chunk(model, index), weights[index]))

            return jax.lax.cond((weights[index] != 0).any(), include, lambda a: a, total), None

        return jax.lax.scan(step, zero, jnp.arange(self.samples.chunks))[0]

    def graph_losses(
        self, model: Model, loss: Loss, stack: Stack, move: Move, projected: Array | None
    ) -> Float[Array, " graphs"]:
        losses = loss(self.samples.layout.outputs(model, stack, move, projected), stack.y)
        return (self.share(stack) * losses).sum(1)

    def projects(self, model: Model) -> bool:
        """Whether a move of the features is added to `x @ W` rather than to x."""
        return self.samples.layout.projects(model, self.samples.chunk(model, 0).x)

    def share(self, stack: Stack) -> Float[Array, "graphs targets"]:
        return stack.share if self.emphasis is None else stack.share * self.emphasis[None]

    def importance(self, model: Model) -> Float[Array, " targets"]:
        """The total weight of each target vertex."""

        def total(stack: Stack, weights: Array) -> Array:
            return (jnp.abs(weights)[:, None] * self.share(stack)).sum(0)

        return self.sweep(model, total, jnp.zeros_like(self.samples.chunk(model, 0).share[0]))

    def emphasised(self, factor: Float[Array, "*targets"]) -> Group:
        return replace(self, emphasis=factor if self.emphasis is None else factor * self.emphasis)

    def noisy(self, key: PRNGKeyArray) -> Group:
        if self.noise is None:
            return self
        samples = self.samples
        frame = samples.path.frame(samples.pieces[0], samples.times[0])
        rows = jax.random.randint(key, frame.present.shape, 0, len(self.noise), "int32")
        path = Excerpt(frame.replace(x=dense(frame.x) + self.noise[rows]))
        return replace(self, samples=replace(samples, path=path, stored=None))

    def losses(self, model: Model, loss: Loss) -> Float[Array, " graphs"]:
        """Each graph's loss, or 0 in a chunk without weight."""
        zeros = jnp.zeros_like(self.samples.by_chunk(self.weights))

        def of(index: Any) -> Array:
            stack = self.samples.chunk(model, index)
            return zeros[0] + self.graph_losses(model, loss, stack, Move(), None)

        @_recomputed
        def visit(chunk: tuple[Array, Array]) -> Array:
            return jax.lax.cond((chunk[1] != 0).any(), of, lambda _: zeros[0], chunk[0])

        if self.samples.chunks == 1:
            return of(0)
        chunks = jnp.arange(self.samples.chunks), self.samples.by_chunk(self.weights)
        return jax.lax.map(visit, chunks).ravel()[: len(self.weights)]


class Batch(eqx.Module):
    """`J(w)`: the weighted losses of some groups, plus the ridge and any `penalty`.

    `skeleton` is the model without its parameters.
    """

    groups: tuple[Group, ...]
    skeleton: Model
    loss: Loss
    ridge: Scalar
    features: int = eqx.field(static=True)
    edge_features: int = eqx.field(static=True)
    penalty: Callable[[Parameters], Scalar] | None = None

    def model(self, parameters: Parameters) -> Model:
        return eqx.combine(parameters, self.skeleton)

    def value(self, parameters: Parameters) -> Scalar:
        model = self.model(parameters)
        losses = sum(group.weights @ group.losses(model, self.loss) for group in self.groups)
        value = losses + self.ridge / 2 * squared_norm(parameters)
        return value if self.penalty is None else value + self.penalty(parameters)

    def lift(self, parameters: Parameters, moving: bool = False) -> Point:
        """Multiply shared features by the first layer once, for all graphs and all passes.

        Dense features have `Â^k x` ready, which is better still unless the graph is `moving`.
        """
        model: Any = self.model(parameters)

        def project(samples: Samples) -> Array | None:
            if "x" in samples.varying:
                return None
            x = samples.chunk(model, 0).x
            shared = samples.layout.projects(model, x) and (moving or x.ndim == 2)
            return samples.layout.project(x, model.first_layer) if shared else None

        return Point(parameters, tuple(project(group.samples) for group in self.groups))

    def gradients(
        self,
        point: Point,
        moves: Moves | None = None,
        *,
        in_point: bool = True,
        in_moves: bool = False,
    ) -> tuple[Scalar, Any, Any]:
        """J of the displaced graphs, and its gradients in the point and in the moves, if asked."""
        moves = moves or (Move(),) * len(self.groups)
        value = self.ridge / 2 * squared_norm(point.parameters)
        in_parameters = jax.tree.map(lambda leaf: self.ridge * leaf, point.parameters)
        if self.penalty is not None:
            penalty, slope = jax.value_and_grad(self.penalty)(point.parameters)
            value, in_parameters = value + penalty, add(in_parameters, slope)
        in_projected, in_each_move = [], []
        for group, projected, move in zip(self.groups, point.projected, moves, strict=True):
            arguments = (point.parameters, projected, move)
            part, gradients = self._differentiate(group, arguments, (in_point, in_point, in_moves))
            value = value + part
            in_parameters = add(in_parameters, gradients[0]) if in_point else None
            in_projected.append(gradients[1])
            in_each_move.append(gradients[2])
        return value, Point(in_parameters, tuple(in_projected)), tuple(in_each_move)

    def gradient(self, parameters: Parameters) -> tuple[Scalar, Parameters]:
        """J and its gradient in the weights."""
        point, lower = jax.vjp(self.lift, parameters)
        value, gradient, _ = self.gradients(point)
        return value, lower(gradient)[0]

    def _differentiate(self, group: Group, arguments: tuple, wanted: tuple[bool, ...]) -> tuple:
        free, fixed = eqx.partition(arguments, wanted)

        def value(free: tuple, stack: Stack, weights: Array) -> Scalar:
            parameters, projected, move = eqx.combine(free, fixed)
            losses = group.graph_losses(self.model(parameters), self.loss, stack, move, projected)
            return (weights * losses).sum()

        # Differentiating chunk by chunk holds the activations of only one at a time.
        zero = jax.tree.map(jnp.zeros_like, (self.ridge, free))
        return group.sweep(self.model(arguments[0]), partial(jax.value_and_grad(value), free), zero)

    def noisy(self, key: PRNGKeyArray) -> Batch:
        """With one draw of the model's dropout and of a memory's noise, which all passes share."""
        groups = tuple(group.noisy(stream(key, "noise")) for group in self.groups)
        skeleton = with_dropout(self.skeleton, stream(key, "dropout"))
        return replace(self, groups=groups, skeleton=skeleton)

    def augmented(self, transform: Augmentation, key: PRNGKeyArray) -> Batch:
        groups = (
            replace(group, samples=group.samples.augmented(transform, jax.random.fold_in(key, i)))
            for i, group in enumerate(self.groups)
        )
        return replace(self, groups=tuple(groups))
