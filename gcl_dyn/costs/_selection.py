"""Replay memories that keep some of the targets themselves."""

import abc
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import Scalar, hyperparameter, key_or_default, stream
from .._errors import InputError, choice, count, counts
from ..graphs import tree_size
from ..models import AbstractConvolution
from ._copies import GraphCopies, TreeCopies
from ._memory import AbstractReplay, Offer, members, offered, priorities
from ._rules import RULES
from ._scene import Scene

Shares = Float[Array, "strata targets"]


class AbstractSelection(AbstractReplay):
    hops: eqx.AbstractVar[int | None]
    fanout: eqx.AbstractVar[tuple[int, ...]]

    @abc.abstractmethod
    def rank(
        self, scene: Scene, shares: Shares, size: int, key: PRNGKeyArray
    ) -> tuple[Array, Array]:
        """The priorities of each stratum's best `size` targets, for a unit of time, and those."""

    def offer(self, scene: Scene, start: Scalar, end: Scalar, key: PRNGKeyArray) -> Offer:
        (strata, shares), slots = members(scene, self.balanced), self._slots(scene)
        size = min(slots + 1, shares.shape[1])
        priority, chosen = (
            jnp.pad(a, ((0, 0), (0, slots + 1 - size))) for a in self.rank(scene, shares, size, key)
        )
        priority, chosen = priority * (end - start), chosen[:, :slots]
        share = jnp.where(priority[:, :slots] > 0, jnp.take_along_axis(shares, chosen, 1), 0)
        targets = chosen.ravel()
        if scene.topology.level == "graph":
            copies = GraphCopies.of(scene, targets)
        else:
            hops = depth(scene, 0 if self.fanout else self.hops)
            copies = TreeCopies.of(scene, targets, hops, self.fanout, stream(key, "neighbours"))
        rows = offered(copies, scene.frame.y[targets], share, priority[:, :slots], start, end)
        return Offer(strata, rows, shares.sum(1), priority[:, slots])

    def _slots(self, scene: Scene) -> int:
        level, outline = scene.topology.level, scene.outline
        if level == "graph" and (self.fanout or self.hops):
            raise InputError("A memory keeps whole graphs here, so hops and fanout do not apply.")
        each = 1 if level == "graph" else tree_size(self.fanout, level)
        if self.per_class < each:
            raise InputError(
                f"per_class is {self.per_class}, but one {level} takes {each} feature vectors."
            )
        together = 1 if self.balanced and outline.classes else outline.outputs
        return self.per_class * together // each


def depth(scene: Scene, hops: int | None) -> int:
    if hops is not None:
        return hops
    return scene.model.depth if isinstance(scene.model, AbstractConvolution) else 0


class Reservoir(AbstractSelection):
    """Replay of targets sampled from all of the past, whatever their class.

    A target is kept with a chance in proportion to its weight in the integral of past losses. A
    vertex is stored without edges, as its row of `Â^hops x`; `hops` defaults to the depth that the
    model declares, or else 0. For a linear model on a path that holds, the replayed loss is
    unbiased, and exact while all fits.
    """

    per_class: int = eqx.field(static=True)
    hops: int | None = eqx.field(static=True)
    fanout: tuple[int, ...] = eqx.field(static=True)
    strength: Scalar
    key: PRNGKeyArray

    def __init__(
        self,
        per_class: int = 10,
        hops: int | None = None,
        *,
        strength: Any = 1.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        self.per_class, self.fanout = count("per_class", per_class), ()
        self.hops = None if hops is None else count("hops", hops, 0)
        self.strength, self.key = hyperparameter("strength", strength), key_or_default(key)

    @property
    def balanced(self) -> bool:
        return False

    def rank(
        self, scene: Scene, shares: Shares, size: int, key: PRNGKeyArray
    ) -> tuple[Array, Array]:
        return _sample(shares, size, key)


class Balanced(AbstractSelection):
    """Replay of the same number of targets for each class, weighted to stand for their class.

    - `hops`: a vertex is stored as its row of `Â^hops x`: by default for the model's depth, and
      with 0 as its raw features.
    - `fanout`: store instead a sparsified subgraph, with this many neighbours of each vertex at
      each hop. The neighbours count towards `per_class`.
    - `rule`: `"random"`; `"degree"`, at random in proportion to it; or ER-GNN's `"mean"` (nearest
      the class's mean), `"coverage"` (fewest of other classes within `distance`) and `"influence"`
      (on the validation loss: the one place where training reads validation labels).
    - `space`: where `"mean"` and `"coverage"` measure: the model's `"outputs"`, or `"features"`.
    """

    per_class: int = eqx.field(static=True)
    hops: int | None = eqx.field(static=True)
    fanout: tuple[int, ...] = eqx.field(static=True)
    rule: str = eqx.field(static=True)
    space: str = eqx.field(static=True)
    distance: Scalar
    strength: Scalar
    key: PRNGKeyArray

    def __init__(
        self,
        per_class: int = 10,
        hops: int | None = None,
        *,
        fanout: Sequence[int] = (),
        rule: str = "random",
        space: str = "outputs",
        distance: Any = 0.5,
        strength: Any = 1.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        self.per_class, self.fanout = count("per_class", per_class), counts("fanout", fanout)
        self.hops = None if hops is None else count("hops", hops, 0)
        if self.fanout and self.hops:
            raise InputError("hops and fanout are two ways to keep a neighbourhood; give one.")
        self.rule = choice("rule", rule, ("random", *RULES))
        self.space = choice("space", space, ("outputs", "features"))
        self.distance = hyperparameter("distance", distance, positive=True)
        self.strength, self.key = hyperparameter("strength", strength), key_or_default(key)

    @property
    def blind(self) -> bool:
        return self.rule in ("random", "degree")

    def rank(
        self, scene: Scene, shares: Shares, size: int, key: PRNGKeyArray
    ) -> tuple[Array, Array]:
        if self.rule == "random":
            return _sample(shares, size, key)
        merit = RULES[self.rule](scene, shares, self.space, self.distance, key)
        merit, chosen = jax.lax.top_k(jnp.where(shares > 0, merit, -jnp.inf), size)
        # Falling quotients share a class's slots among its steps in proportion to their weight.
        quotients = shares.sum(1, keepdims=True) / jnp.arange(1, size + 1, dtype=shares.dtype)[None]
        return jnp.where(merit > -jnp.inf, quotients, 0), chosen


def _sample(shares: Shares, size: int, key: PRNGKeyArray) -> tuple[Array, Array]:
    return jax.lax.top_k(shares * priorities(jnp.ones_like(shares[:1]), key), size)
