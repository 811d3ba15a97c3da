"""A process with something added to its graphs: the `d` in `V(t, d, w)`."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool

from .._arrays import Scalar
from ..graphs import Frame, Topology, dense
from ..processes import AbstractProcess, Index, Outline

_VALID = dict(phi=(0, None), present=(0, 1), train=(0, 1))


class Displaced(AbstractProcess):
    """Adds `offset` to every graph or, clipped to valid values, from piece `first` on."""

    process: AbstractProcess
    offset: dict[str, Array]
    first: Index | None
    topology: Topology
    outline: Outline = eqx.field(static=True)

    def __init__(
        self, process: AbstractProcess, offset: dict[str, Array], first: Index | None = None
    ) -> None:
        self.process, self.offset, self.first = process, offset, first
        self.topology = process.topology
        self.outline = dataclasses.replace(process.outline, disjoint=False)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        frame = self.process.frame(piece, t)
        moved = {}
        for name, offset in self.offset.items():
            field = dense(getattr(frame, name))
            moved[name] = field + offset
            if self.first is not None:
                valid = jnp.clip(moved[name], *_VALID.get(name, (None, None)))
                moved[name] = jnp.where(piece >= self.first, valid, field)
        return frame.replace(**moved)

    def classes_in(self, piece: Index) -> Bool[Array, " outputs"]:
        return self.process.classes_in(piece)


def jump(process: AbstractProcess, piece: Index) -> dict[str, Array]:
    """How each varying field changes at the start of a piece; none does at t0, or if continuous."""
    if process.outline.continuous:
        return {}
    t, names = process.span(piece)[0], process.outline.varying
    after, before = (process.frame(k, t).select(names) for k in (piece, jnp.maximum(piece - 1, 0)))
    return {name: after[name] - before[name] for name in names}
