"""The augmentations: dropped edges, and dropped, masked or noisy features."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ..._arrays import Scalar, divide, hyperparameter
from ..._errors import choice
from ...graphs import Features, Frame, SparseMatrix, Topology, dense
from .._pairs import pair_numbers
from ._base import AbstractAugmentation


class DropEdge(AbstractAugmentation):
    """Keeps a uniform subset of exactly `floor((1 - rate) * pairs)` of the candidate pairs.

    Both directions of an edge go together, and the adjacency is normalised afterwards.
    After Rong et al. (2020).
    """

    rate: Scalar
    changes: ClassVar[tuple[str, ...]] = ("phi",)

    def __init__(self, rate: Any = 0.2) -> None:
        self.rate = hyperparameter("rate", rate, 0, 1)

    def draw(self, frame: Frame, topology: Topology, key: PRNGKeyArray) -> Bool[Array, " edges"]:
        pairs = pair_numbers(topology)
        total = pairs.max(initial=-1) + 1
        # Rounding must not turn 0.1 * 30 into more than 3.
        dropped = jnp.ceil(self.rate * total * (1 - 2 * np.finfo(self.rate.dtype).eps))
        kept = jnp.where(self.rate == 1, 0, total - dropped.astype("int32"))
        return _subset(key, jnp.arange(topology.edges) < total, kept)[pairs]

    def apply(self, frame: Frame, draws: Bool[Array, " edges"]) -> Frame:
        return frame.replace(phi=jnp.where(draws, frame.phi, 0))


class DropNode(AbstractAugmentation):
    """Zeroes each vertex's features with probability `rate`, and scales up the rest.

    The mean of the features is kept, and so are the edges. After GRAND (Feng et al., 2020).
    """

    rate: Scalar
    changes: ClassVar[tuple[str, ...]] = ("x",)

    def __init__(self, rate: Any = 0.5) -> None:
        self.rate = hyperparameter("rate", rate, 0, 1)

    def draw(self, frame: Frame, topology: Topology, key: PRNGKeyArray) -> Bool[Array, " vertices"]:
        return jax.random.uniform(key, frame.present.shape) >= self.rate

    def apply(self, frame: Frame, draws: Bool[Array, " vertices"]) -> Frame:
        scale = jnp.where(draws, divide(1, 1 - self.rate), 0)
        return frame.replace(x=_scaled(frame.x, scale, "vertices"))


class FeatureMask(AbstractAugmentation):
    """Zeroes features with probability `rate`: single `"entries"`, `"columns"` or `"vertices"`."""

    rate: Scalar
    over: str = eqx.field(static=True)
    changes: ClassVar[tuple[str, ...]] = ("x",)

    def __init__(self, rate: Any = 0.15, over: str = "entries") -> None:
        self.rate = hyperparameter("rate", rate, 0, 1)
        self.over = choice("over", over, ("entries", "columns", "vertices"))

    def draw(self, frame: Frame, topology: Topology, key: PRNGKeyArray) -> Bool[Array, "..."]:
        x = frame.x
        entries = x.values.shape if isinstance(x, SparseMatrix) else x.shape
        shape = dict(entries=entries, vertices=x.shape[:1], columns=x.shape[1:])[self.over]
        return jax.random.uniform(key, shape) >= self.rate

    def apply(self, frame: Frame, draws: Bool[Array, "..."]) -> Frame:
        return frame.replace(x=_scaled(frame.x, draws, self.over))


class FeatureNoise(AbstractAugmentation):
    """Adds normal noise of deviation `scale` to every feature. Sparse features become dense."""

    scale: Scalar
    changes: ClassVar[tuple[str, ...]] = ("x",)

    def __init__(self, scale: Any = 0.1) -> None:
        self.scale = hyperparameter("scale", scale)

    def draw(self, frame: Frame, topology: Topology, key: PRNGKeyArray) -> Float[Array, "..."]:
        return jax.random.normal(key, frame.x.shape, frame.present.dtype)

    def apply(self, frame: Frame, draws: Float[Array, "vertices features"]) -> Frame:
        return frame.replace(x=dense(frame.x) + self.scale.astype(draws.dtype) * draws)


def _subset(key: PRNGKeyArray, among: Bool[Array, " items"], size: Array) -> Bool[Array, " items"]:
    """A uniform subset: the items with the least draws. Bisection is far quicker than sorting."""
    luck = jnp.where(among, jax.random.bits(key, among.shape, "uint32") >> 1, np.uint32(2**31))

    def refine(cut: Array, bit: Array) -> tuple[Array, None]:
        return jnp.where((luck < cut + bit).sum() <= size, cut + bit, cut), None

    bits = jnp.asarray(2 ** np.arange(30, -1, -1), "uint32")
    cut = jax.lax.scan(refine, jnp.uint32(0), bits)[0]
    below, tied = luck < cut, luck == cut
    return below | (tied & (jnp.cumsum(tied) <= size - below.sum()))


def _scaled(x: Features, factor: Array, over: str) -> Features:
    if isinstance(x, SparseMatrix):
        at = dict(entries=..., vertices=x.pattern.rows, columns=x.pattern.columns)[over]
        return SparseMatrix(x.values * factor[at].astype(x.values.dtype), x.pattern)
    at = dict(entries=..., vertices=np.s_[:, None], columns=np.s_[None, :])[over]
    return x * factor[at].astype(x.dtype)
