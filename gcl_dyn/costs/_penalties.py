"""Baselines that keep no data: they add to J a penalty for leaving what earlier steps learnt."""

import abc
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from .._arrays import Scalar, add, divide, hyperparameter, key_or_default, root, stream
from .._errors import InputError, count
from ..graphs import SparseMatrix, pair
from ..models import AbstractConvolution
from ._batch import Parameters
from ._lottery import Lottery
from ._scene import Scene

Penalty = Callable[[Parameters], Scalar]


class AbstractPenalty(eqx.Module):
    """A penalty, whose state is a pytree that changes when a step ends."""

    @abc.abstractmethod
    def empty(self, scene: Scene) -> Any:
        """The state before anything is learnt, in which the penalty is 0."""

    @abc.abstractmethod
    def absorb(self, state: Any, scene: Scene, lasted: Scalar) -> Any:
        """The state after a step of this length; the scene has the weights that it led to."""

    @abc.abstractmethod
    def bind(self, state: Any, today: Scene) -> Penalty:
        """The penalty as a function of the weights. It must be a pytree."""


class Anchors(eqx.Module):
    """`Σ importance * (w - anchor)²`. A sum of such terms is another, up to a constant."""

    importance: Parameters
    anchor: Parameters
    key: PRNGKeyArray

    def __call__(self, parameters: Parameters) -> Scalar:
        terms = jax.tree.map(
            lambda w, importance, anchor: (importance * (w - anchor) ** 2).sum(),
            parameters,
            self.importance,
            self.anchor,
        )
        return jnp.stack(jax.tree.leaves(terms)).sum()


class AbstractAnchoring(AbstractPenalty):
    strength: eqx.AbstractVar[Scalar]
    key: eqx.AbstractVar[PRNGKeyArray]

    @abc.abstractmethod
    def importance(self, scene: Scene, key: PRNGKeyArray) -> Parameters:
        """How much each weight matters to this task."""

    def empty(self, scene: Scene) -> Anchors:
        zeros = jax.tree.map(jnp.zeros_like, scene.parameters)
        return Anchors(zeros, zeros, stream(self.key, "penalty"))

    def absorb(self, state: Anchors, scene: Scene, lasted: Scalar) -> Anchors:
        scale = self.strength.astype(lasted.dtype) * lasted
        importance = add(state.importance, self.importance(scene, state.key), scale)
        anchor = jax.tree.map(
            lambda w, old, before, after: w + divide(before, after) * (old - w),
            scene.parameters,
            state.anchor,
            state.importance,
            importance,
        )
        return Anchors(importance, anchor, stream(state.key, "next"))

    def bind(self, state: Anchors, today: Scene) -> Penalty:
        return state


class EWC(AbstractAnchoring):
    """Elastic weight consolidation: `strength/2 * Σ F (w - w*)²` for each earlier task.

    F is the diagonal of the Fisher information, a mean over the training targets. Each of the
    `samples` backward passes estimates it without bias from all of them at once.
    """

    strength: Scalar
    samples: int = eqx.field(static=True)
    key: PRNGKeyArray

    def __init__(
        self, strength: Any = 100.0, *, samples: int = 32, key: PRNGKeyArray | None = None
    ) -> None:
        self.strength, self.samples = (
            hyperparameter("strength", strength),
            count("samples", samples),
        )
        self.key = key_or_default(key)

    def importance(self, scene: Scene, key: PRNGKeyArray) -> Parameters:
        outputs, pull_back = jax.vjp(lambda w: scene.at(w).outputs(), scene.parameters)

        def square(key: PRNGKeyArray) -> Parameters:
            # Noise whose covariance is the loss's curvature in the outputs.
            noise = jax.random.rademacher(key, outputs.shape, outputs.dtype)
            if scene.loss.kind == "cross-entropy":
                chances = jax.nn.softmax(scene.loss.logits(outputs, scene.frame.y))
                noise = root(chances) * noise
                noise = noise - chances * noise.sum(1, keepdims=True)
            (gradient,) = pull_back(root(scene.share())[:, None] * noise)
            return jax.tree.map(lambda g: g**2 / (2 * self.samples), gradient)

        return _total(square, jax.random.split(key, self.samples), scene.parameters)


class MAS(AbstractAnchoring):
    """Memory aware synapses: `strength * Σ Ω (w - w*)²`, where w* is the latest task's weights.

    Each task adds to Ω the mean of `|∇|outputs|²|` over `samples` of its training targets.
    """

    strength: Scalar
    samples: int = eqx.field(static=True)
    key: PRNGKeyArray

    def __init__(
        self, strength: Any = 1.0, *, samples: int = 128, key: PRNGKeyArray | None = None
    ) -> None:
        self.strength, self.samples = (
            hyperparameter("strength", strength),
            count("samples", samples),
        )
        self.key = key_or_default(key)

    def importance(self, scene: Scene, key: PRNGKeyArray) -> Parameters:
        outputs, pull_back = jax.vjp(lambda w: scene.at(w).outputs(), scene.parameters)
        slopes = jnp.where(scene.loss.seen[None], 2 * outputs, 0)

        def size(drawn: tuple[Array, Scalar]) -> Parameters:
            own = (jnp.arange(len(slopes)) == drawn[0])[:, None]
            return jax.tree.map(jnp.abs, pull_back(jnp.where(own, drawn[1] * slopes, 0))[0])

        return _total(size, Lottery(scene.share()).draw(self.samples, key), scene.parameters)

    def absorb(self, state: Anchors, scene: Scene, lasted: Scalar) -> Anchors:
        return replace(super().absorb(state, scene, lasted), anchor=scene.parameters)


class TWP(AbstractAnchoring):
    """Topology-aware weight preserving: `strength * Σ I (w - w*)²` for each earlier task.

    `I = (∇loss)² + topology * (∇|a|)²`. The attention a on an edge is a softmax, over a vertex's
    neighbours and itself, of `LeakyReLU(h[sender] · tanh h[receiver])`, with `h = x W`.
    """

    strength: Scalar
    topology: Scalar
    key: PRNGKeyArray

    def __init__(self, strength: Any = 1e4, *, topology: Any = 1.0) -> None:
        self.strength = hyperparameter("strength", strength)
        self.topology, self.key = hyperparameter("topology", topology), key_or_default(None)

    def importance(self, scene: Scene, key: PRNGKeyArray) -> Parameters:
        if not isinstance(scene.model, AbstractConvolution):
            raise InputError("TWP needs a model that declares its first layer, as the built-in do.")
        of_loss = jax.grad(lambda w: scene.at(w).task_loss())(scene.parameters)
        of_attention = jax.grad(lambda w: _attention_norm(scene.at(w)))(scene.parameters)
        return jax.tree.map(
            lambda a, b: a**2 + self.topology.astype(a.dtype) * b**2, of_loss, of_attention
        )


class Teacher(eqx.Module):
    """The weights after the last step, and the classes seen by then."""

    parameters: Parameters
    seen: Bool[Array, " outputs"]


class LwF(AbstractPenalty):
    """Learning without forgetting: on today's training targets, imitate the last step's model.

    The penalty is `strength` times the cross-entropy between the two models' distributions over the
    old classes, at this `temperature`; or for real targets, half their squared distance.
    """

    strength: Scalar
    temperature: Scalar

    def __init__(self, strength: Any = 1.0, *, temperature: Any = 2.0) -> None:
        self.strength = hyperparameter("strength", strength)
        self.temperature = hyperparameter("temperature", temperature, positive=True)

    def empty(self, scene: Scene) -> Teacher:
        return Teacher(scene.parameters, jnp.zeros_like(scene.loss.seen))

    def absorb(self, state: Teacher, scene: Scene, lasted: Scalar) -> Teacher:
        return Teacher(scene.parameters, scene.loss.seen)

    def bind(self, state: Teacher, today: Scene) -> Penalty:
        old = replace(today, loss=replace(today.loss, seen=state.seen, head=None))
        lessons = old.at(state.parameters).outputs()
        soft = old.loss.kind == "cross-entropy"
        temperature = self.temperature.astype(lessons.dtype) if soft else 1
        if soft:
            lessons = jax.nn.softmax(old.loss.logits(lessons / temperature, lessons))
        weights = self.strength.astype(lessons.dtype) * state.seen.any() * today.share()
        return eqx.Partial(_imitation, old, lessons, weights, temperature)


def _imitation(
    scene: Scene, lessons: Array, weights: Array, temperature: Any, parameters: Parameters
) -> Scalar:
    return weights @ scene.loss(scene.at(parameters).outputs() / temperature, lessons)


def _total(function: Callable[[Any], Parameters], over: Any, like: Parameters) -> Parameters:
    zeros = jax.tree.map(jnp.zeros_like, like)
    return jax.lax.scan(lambda total, one: (add(total, function(one)), None), zeros, over)[0]


def _attention_norm(scene: Scene) -> Scalar:
    model: Any = scene.model
    frame, topology, pattern = scene.frame, scene.topology, scene.topology.pattern
    h = (frame.x @ model.first_layer)[None]
    scores = jax.nn.leaky_relu(pair(pattern, jnp.tanh(h), h)[0], 0.2)
    weights = jnp.concatenate([topology.weights(frame.phi, frame.present), frame.present])
    scores = jnp.where(weights > 0, scores, -1e30)
    top = jax.ops.segment_max(jax.lax.stop_gradient(scores), pattern.rows, topology.vertices)
    odds = weights * jnp.exp(scores - top[pattern.rows])
    totals = (SparseMatrix(odds, pattern) @ jnp.ones_like(h[0, :, :1]))[pattern.rows, 0]
    return root((divide(odds, totals) ** 2).sum())
