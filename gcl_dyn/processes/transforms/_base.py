"""Random changes to a frame that keep its topology, and the process that one of them makes."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from ..._arrays import Scalar, checked_key, nbytes, stream, take
from ..._errors import InputError, flag, require_memory
from ...graphs import FIELDS, Frame, Topology, dense
from .._base import AbstractProcess, Index, Outline
from .._checks import vertex_process
from .._wrappers._base import AbstractWrapper, derived


class AbstractAugmentation(eqx.Module):
    """A random change to the fields of a frame that `changes` names.

    Drawing is apart from applying, so that a wrapped process draws once, not at every frame.
    """

    changes: eqx.AbstractVar[tuple[str, ...]]

    @abc.abstractmethod
    def draw(self, frame: Frame, topology: Topology, key: PRNGKeyArray) -> Any:
        """The random arrays. They may depend on the frame's shapes, but not on its values."""

    @abc.abstractmethod
    def apply(self, frame: Frame, draws: Any) -> Frame:
        """The changed frame, as a smooth function of the given one."""

    def __call__(self, frame: Frame, topology: Topology, key: PRNGKeyArray) -> Frame:
        return self.apply(frame, self.draw(frame, topology, key))

    def wrap(
        self, process: AbstractProcess, *, key: PRNGKeyArray, redraw: bool = False
    ) -> AbstractProcess:
        """`process` under one draw for all time, or with `redraw` under a new one on each piece."""
        return _Augmented(vertex_process(process), self, checked_key(key), flag("redraw", redraw))


class Compose(AbstractAugmentation):
    """Several augmentations, one after another, each with its own random stream."""

    parts: tuple[AbstractAugmentation, ...]

    def __init__(self, *parts: AbstractAugmentation) -> None:
        for part in parts:
            if not isinstance(part, AbstractAugmentation):
                raise InputError(
                    f"Compose takes transforms that keep the topology; got {type(part).__name__}. "
                    "Apply the others with their own wrap."
                )
        self.parts = parts

    @property
    def changes(self) -> tuple[str, ...]:
        return tuple(name for name in FIELDS if any(name in part.changes for part in self.parts))

    def draw(self, frame: Frame, topology: Topology, key: PRNGKeyArray) -> list[Any]:
        draws = []
        for index, part in enumerate(self.parts):
            draws.append(part.draw(frame, topology, jax.random.fold_in(key, index)))
            frame = part.apply(frame, draws[-1])  # sparse features may turn dense on the way
        return draws

    def apply(self, frame: Frame, draws: list[Any]) -> Frame:
        for part, drawn in zip(self.parts, draws, strict=True):
            frame = part.apply(frame, drawn)
        return frame


class _Augmented(AbstractWrapper):
    """A process under an augmentation."""

    process: AbstractProcess
    outline: Outline = eqx.field(static=True)
    augmentation: AbstractAugmentation
    draws: Any
    redraw: bool = eqx.field(static=True)

    def __init__(
        self,
        process: AbstractProcess,
        augmentation: AbstractAugmentation,
        key: PRNGKeyArray,
        redraw: bool,
    ) -> None:
        self.process, self.augmentation = process, augmentation
        self.redraw = redraw and process.pieces > 1
        arguments = process, augmentation, key, process.pieces if self.redraw else 1
        needed = nbytes(eqx.filter_eval_shape(_draw, *arguments))
        require_memory(2 * needed, f"The draws of {type(augmentation).__name__}")
        self.draws = _draw(*arguments)
        if self.redraw:
            self.outline = derived(process, moves=augmentation.changes, continuous=False)
        else:
            self.outline = process.outline

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return self._changed(self.process.frame(piece, t), piece)

    def test_frame(self, task: Index, after: Index) -> Frame:
        return self._changed(self.process.test_frame(task, after), task)

    def _changed(self, frame: Frame, piece: Index) -> Frame:
        frame = self.augmentation.apply(frame, take(self.draws, piece if self.redraw else 0))
        return frame.replace(x=dense(frame.x)) if "x" in self.outline.varying else frame


@eqx.filter_jit
def _draw(
    process: AbstractProcess, augmentation: AbstractAugmentation, key: PRNGKeyArray, number: int
) -> Any:
    first = jnp.zeros((), "int32")
    frame = process.frame(first, process.span(first)[0])

    def draw(piece: Index) -> Any:
        own = jax.random.fold_in(stream(key, type(augmentation).__name__), piece)
        return augmentation.draw(frame, process.topology, own)

    return jax.lax.map(draw, jnp.arange(number, dtype="int32"))
