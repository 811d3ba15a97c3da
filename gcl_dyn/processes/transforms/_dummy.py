"""One more vertex, joined to all the others."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, PRNGKeyArray

from ..._arrays import Scalar, namespace
from ..._errors import flag as checked_flag
from ...graphs import SPLITS, Frame, Pattern, SparseMatrix, Topology
from .._base import AbstractProcess, Index, Outline
from .._checks import vertex_process
from .._frames import frame_at, frame_shapes
from .._wrappers._base import derived


class DummyVertex(eqx.Module):
    """Adds a last vertex with an edge to and from every other, which puts all within two hops.

    It is always present and has no label. It and its edges have zero features; with `flag`, one
    more column of `x` and of `edge_x` marks them with a 1. After Liu et al. (2022).
    """

    flag: bool = eqx.field(static=True)

    def __init__(self, flag: bool = True) -> None:
        self.flag = checked_flag("flag", flag)

    def wrap(self, process: AbstractProcess, *, key: PRNGKeyArray | None = None) -> AbstractProcess:
        """Nothing here is random; `key` is taken so that every transform is applied alike."""
        return _WithDummy(vertex_process(process), self.flag)


class _WithDummy(AbstractProcess):
    """A process with a dummy vertex."""

    process: AbstractProcess
    topology: Topology
    outline: Outline = eqx.field(static=True)
    sparsity: Pattern | None

    def __init__(self, process: AbstractProcess, flag: bool) -> None:
        inner, last = process.topology, process.topology.vertices
        xp = namespace(process)
        others, dummy = np.arange(last, dtype=np.int32), np.full(last, last, np.int32)
        self.process = process
        self.topology = Topology(
            xp.concatenate([inner.senders, others, dummy]),
            xp.concatenate([inner.receivers, dummy, others]),
            last + 1,
        )
        self.outline = derived(process, features=process.features + flag)
        self.sparsity = None
        if isinstance(frame_shapes(process).x, SparseMatrix):
            x: Any = frame_at(process, 0, process.t0).x
            rows, columns = (
                jnp.pad(indices, (0, int(flag)), constant_values=end)
                for indices, end in ((x.pattern.rows, last), (x.pattern.columns, process.features))
            )
            self.sparsity = Pattern.of(rows, columns, (last + 1, self.features))

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return self._joined(self.process.frame(piece, t))

    def test_frame(self, task: Index, after: Index) -> Frame:
        return self._joined(self.process.test_frame(task, after))

    def _joined(self, frame: Any) -> Frame:
        flag, added = self.features - self.process.features, 2 * self.process.topology.vertices

        def flagged(rows: Any, new: int) -> Any:
            padded = jnp.pad(rows, ((0, new), (0, flag)))
            return padded.at[rows.shape[0] :, rows.shape[1] :].set(1)

        if self.sparsity is None:
            x = flagged(frame.x, 1)
        else:
            x = SparseMatrix(jnp.pad(frame.x.values, (0, flag), constant_values=1), self.sparsity)
        return Frame(
            x=x,
            y=jnp.pad(frame.y, ((0, 1), (0, 0))),
            phi=jnp.pad(frame.phi, (0, added), constant_values=1),
            edge_x=flagged(frame.edge_x, added),
            present=jnp.pad(frame.present, (0, 1), constant_values=1),
            **{name: jnp.pad(mask, (0, 1)) for name, mask in frame.select(SPLITS).items()},
        )

    def training_vertices(self) -> Bool[np.ndarray, " vertices"] | None:
        inner = self.process.training_vertices()
        return None if inner is None else np.append(inner, False)
