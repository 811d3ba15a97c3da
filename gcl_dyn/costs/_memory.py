"""A bounded stand-in for a past that cannot be revisited, and the rule that keeps it bounded.

Each step offers copies of some of its targets, and those of highest priority stay. When the
priorities are weights over uniform draws this is priority sampling: a copy that stands for the
larger of its weight and the highest priority turned away gives an unbiased estimate of the past.
"""

import abc
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._arrays import Scalar, divide, nbytes, stream, take
from ..models import Model
from ._batch import Group
from ._copies import Copies
from ._cost import Cost
from ._quadrature import Quadrature
from ._scene import Scene


class Rows(eqx.Module):
    """Copies of targets, each with its share of a past loss and the time that loss lasted."""

    copies: Copies
    y: Float[Array, "*rows outputs"]
    share: Float[Array, "*rows"]
    start: Float[Array, "*rows"]
    end: Float[Array, "*rows"]
    priority: Float[Array, "*rows"]

    def flat(self) -> Rows:
        return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), self)


class Offer(eqx.Module):
    """One step's candidates, with axes (strata, slots), for the memory's `strata`.

    `share` is each stratum's whole part in the step's loss, and `refused` the highest priority
    that was not offered. `residuals` are what a condensed step adds as noise while it is learnt.
    """

    strata: Int[Array, " strata"]
    rows: Rows
    share: Float[Array, " strata"]
    refused: Float[Array, " strata"]
    residuals: Float[Array, "draws features"] | None = None


class Memory(eqx.Module):
    """Rows with axes (strata, slots): a stratum for each class, or one for all.

    For each stratum `threshold` is the highest priority turned away, and `mass` the weight that it
    absorbed, to which a `balanced` memory scales its rows. `elapsed` is the labelled time absorbed.
    `today` is set while a condensed step is learnt, and is no part of what is kept.
    """

    rows: Rows
    threshold: Float[Array, " strata"]
    mass: Float[Array, " strata"]
    elapsed: Scalar
    strength: Scalar
    key: PRNGKeyArray
    balanced: bool = eqx.field(static=True)
    today: Offer | None = None

    @property
    def nbytes(self) -> int:
        """The bytes that it holds, everything counted."""
        return nbytes(replace(self, today=None))

    def group(self, model: Model, cost: Cost, t: Scalar, elapsed: Scalar, today: Scalar) -> Group:
        """The absorbed past's part in J; and a condensed step's, whose weight is `today`."""
        rows = self.rows
        lasted = rows.end - rows.start
        stands_for = jnp.maximum(rows.share, divide(self.threshold[:, None], lasted))
        stands_for = jnp.where(rows.share > 0, stands_for, 0)
        if self.balanced:
            stands_for *= divide(self.mass, (stands_for * lasted).sum(1))[:, None]
        rows = rows.flat()
        ends = jnp.where(rows.share > 0, rows.end, rows.start + 1)
        panels = Quadrature(rows.start, ends, jnp.zeros(len(ends), "int32"), 1)
        weights = self.strength * cost.past(panels, t, elapsed)[:, 0] * stands_for.ravel()
        if self.today is None:
            return rows.copies.group(model, rows.y, weights)
        fresh = self.today.rows.flat()
        rows, weights = _joined((rows, weights), (fresh, today * fresh.share), 0)
        return replace(rows.copies.group(model, rows.y, weights), noise=self.today.residuals)

    def absorbed(self, offer: Offer) -> Memory:
        slots, lasted = self.rows.share.shape[1], (offer.rows.end - offer.rows.start)[0, 0]
        both = _joined(take(self.rows, offer.strata), offer.rows, 1)
        priority, kept = jax.lax.top_k(both.priority, slots + 1)
        best = jax.vmap(take)(both, kept[:, :slots])
        # A memory that has been given more room must still turn away what it would have before.
        admitted = best.priority >= self.threshold[offer.strata, None]
        best = replace(best, share=best.share * admitted)
        refused = jnp.maximum(offer.refused, priority[:, slots])
        return replace(
            self,
            rows=jax.tree.map(lambda old, new: old.at[offer.strata].set(new), self.rows, best),
            threshold=self.threshold.at[offer.strata].max(refused, unique_indices=True),
            mass=self.mass.at[offer.strata].add(offer.share * lasted),
            elapsed=self.elapsed + jnp.where(offer.share.sum() > 0, lasted, 0),
            key=stream(self.key, "next"),
            today=None,
        )


class AbstractReplay(eqx.Module):
    """How a memory is filled. A subclass implements `offer`.

    `per_class` counts stored feature vectors, or whole graphs, for each output. `strength`
    multiplies the replayed loss, which at 1 stands for the past.
    """

    per_class: eqx.AbstractVar[int]
    strength: eqx.AbstractVar[Scalar]
    key: eqx.AbstractVar[PRNGKeyArray]

    @abc.abstractmethod
    def offer(self, scene: Scene, start: Scalar, end: Scalar, key: PRNGKeyArray) -> Offer:
        """Candidates from a step, which is remembered by its last graph."""

    @property
    def balanced(self) -> bool:
        """Whether each class has slots of its own."""
        return True

    @property
    def condenses(self) -> bool:
        """Whether a step is learnt from its own offer, in place of its graph."""
        return False

    @property
    def blind(self) -> bool:
        """Whether what is kept does not depend on the weights, as a flow's terms need."""
        return True

    def empty(self, scene: Scene) -> Memory:
        """A memory for graphs like this one."""
        zero = jnp.zeros((), scene.frame.y.dtype)
        offer = eqx.filter_eval_shape(self.offer, scene, zero, zero, self.key)
        strata = scene.outline.outputs if self.balanced and scene.outline.classes else 1
        rows = jax.tree.map(lambda a: jnp.zeros((strata, *a.shape[1:]), a.dtype), offer.rows)
        zeros, strength = jnp.zeros(strata, zero.dtype), self.strength.astype(zero.dtype)
        return Memory(rows, zeros, zeros, zero, strength, stream(self.key, "replay"), self.balanced)

    def absorb(self, memory: Memory, scene: Scene, start: Scalar, end: Scalar) -> Memory:
        return memory.absorbed(memory.today or self.offer(scene, start, end, memory.key))


def members(scene: Scene, by_class: bool) -> tuple[Array, Float[Array, "strata targets"]]:
    """The strata that a step can add to, and each target's share of the loss within them."""
    share, y, outline = scene.share(), scene.frame.y, scene.outline
    if not (by_class and outline.classes):
        return jnp.zeros(1, "int32"), share[None]
    classes = jnp.arange(outline.outputs, dtype="int32")
    shares = jnp.where(classes[:, None] == y.argmax(1)[None], share[None], 0)
    if outline.classes_at_once is not None and outline.classes_at_once < outline.outputs:
        classes = jax.lax.top_k(shares.sum(1), outline.classes_at_once)[1]
    return classes, shares[classes]


def priorities(weights: Array, key: PRNGKeyArray) -> Array:
    """The priorities of priority sampling."""
    return weights / (1 - jax.random.uniform(key, weights.shape, "float32")).astype(weights.dtype)


def offered(copies: Copies, y: Array, share: Array, priority: Array, *span: Scalar) -> Rows:
    """Rows from flat copies. A slot without a share is blank, so that it holds no other target."""

    def arranged(leaf: Array) -> Array:
        leaf = leaf.reshape(share.shape + leaf.shape[1:])
        return jnp.where((share > 0).reshape(share.shape + (1,) * (leaf.ndim - 2)), leaf, 0)

    start, end = (jnp.full_like(share, time) for time in span)
    return Rows(jax.tree.map(arranged, copies), arranged(y), share, start, end, priority)


def _joined(first: Any, second: Any, axis: int) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis), first, second)
