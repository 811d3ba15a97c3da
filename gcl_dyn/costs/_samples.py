"""A path's graphs at chosen times, in chunks, so that a pass can skip what it does not weigh."""

import dataclasses
import math
from typing import Any, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._arrays import Scalar
from ..graphs import FIELDS, Frame, SparseMatrix, Topology
from ..models import Model
from ..processes import Index
from ._stack import Layout, Stack

STORED = 2**27  # numbers that prepared graphs may hold; more are prepared on the fly


class Path(Protocol):
    def frame(self, piece: Index, t: Scalar) -> Frame: ...


class Excerpt(eqx.Module):
    """A path that is one frame."""

    whole: Frame

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return self.whole


class Augmentation(Protocol):
    changes: tuple[str, ...]

    def __call__(self, frame: Frame, topology: Topology, key: PRNGKeyArray) -> Frame: ...


class Samples(eqx.Module):
    """Chunks come from `stored` if it is set, or else are prepared as they are asked for.

    `augment` is a random transform and its key.
    """

    path: Path
    layout: Layout
    pieces: Int[Array, " graphs"]
    times: Float[Array, " graphs"]
    varying: tuple[str, ...] = eqx.field(static=True)
    chunk_size: int = eqx.field(static=True)
    disjoint: bool = eqx.field(static=True, default=False)
    stored: Stack | None = None
    augment: tuple[Augmentation, PRNGKeyArray] | None = None

    @staticmethod
    def one(path: Path, layout: Layout, piece: Index, t: Scalar) -> Samples:
        return Samples(path, layout, piece[None], t[None], (), 1)

    @property
    def chunks(self) -> int:
        return math.ceil(len(self.times) / self.chunk_size)

    def by_chunk(self, values: Array) -> Float[Array, "chunks chunk_size"]:
        """One number per graph, padded with zeros."""
        padded = jnp.pad(values.ravel(), (0, -len(self.times) % self.chunk_size))
        return padded.reshape(self.chunks, self.chunk_size)

    def chunk(self, model: Model, index: Any) -> Stack:
        def select(leaf: Array) -> Array:
            if self.chunks == 1 or len(leaf) == 1:
                return leaf
            at = index * self.chunk_size + jnp.arange(self.chunk_size)
            return leaf.at[at].get(mode="clip", indices_are_sorted=True)

        if self.stored is not None:
            return jax.tree.map(select, self.stored)
        fields = self.fields(select(self.pieces), select(self.times))
        return self.layout.stack(model, fields, hoist=False, disjoint=self.disjoint)

    def store(self, model: Model, given: dict[str, Array] | None = None) -> Samples:
        """Prepare every graph now. Stacked fields that are `given` replace the path's."""
        fields = self.fields(self.pieces, self.times) | (given or {})
        stored = self.layout.stack(model, fields, hoist=True, disjoint=self.disjoint)
        return dataclasses.replace(self, stored=stored)

    def fields(self, pieces: Array, times: Array) -> dict[str, Array]:
        """What the loss reads, stacked over the times where it varies."""

        def read(piece: Index, t: Scalar) -> dict[str, Array]:
            frame = self.path.frame(piece, t)
            if self.augment is not None:
                frame = self.augment[0](frame, self.layout.topology, self.augment[1])
            x = frame.x.values if isinstance(frame.x, SparseMatrix) else frame.x
            fields = frame.select(FIELDS) | {"x": x}
            return {name: field.astype(times.dtype) for name, field in fields.items()}

        stacked = jax.vmap(read)(pieces, times)
        if set(self.varying) == set(FIELDS) or len(times) == 1:
            return stacked
        first = read(pieces[0], times[0])
        return {
            name: stacked[name] if name in self.varying else first[name][None] for name in FIELDS
        }

    def augmented(self, transform: Augmentation, key: PRNGKeyArray) -> Samples:
        """One draw of the transform, shared by all the graphs."""
        varying = self.varying + transform.changes * bool(self.varying)
        disjoint = self.disjoint and "present" not in transform.changes
        return dataclasses.replace(
            self, stored=None, augment=(transform, key), varying=varying, disjoint=disjoint
        )
