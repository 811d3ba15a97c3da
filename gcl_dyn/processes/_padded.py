"""One graph as a path of one unit piece, padded so that graphs of other sizes compile nothing."""

from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
import scipy.sparse
from jaxtyping import Float

from .._arrays import Scalar, to_device
from ..graphs import SPLITS, Frame, Graphs, Pairs, Sizes, SparseMatrix, Topology, joining
from ._base import AbstractProcess, Index, Outline
from ._tasks._labelled import Labelled


class Room(NamedTuple):
    """Capacities. `entries` is for sparse features, and the last two for the largest of a list."""

    vertices: int = 0
    edges: int = 0
    targets: int = 0
    entries: int = 0
    graph_vertices: int = 0
    graph_edges: int = 0

    def holding(self, data: Labelled, targets: int) -> Room:
        """This room, doubled wherever it must be. One vertex and one target stay spare."""
        x, largest = data.fields["x"], (0, 0) if data.sizes is None else data.sizes.max(1)
        entries = x.nnz + 1 if scipy.sparse.issparse(x) else 0
        needed = x.shape[0] + 1, len(data.fields["senders"]) + 1, targets + 1, entries, *largest
        doubled = (1 << (int(size) - 1).bit_length() if size else 0 for size in needed)
        return Room(*map(max, self, doubled, strict=True))


class Padded(AbstractProcess):
    """`y` has a row for each target, and `masks` weigh them. `pairs` replaces an edge's targets."""

    topology: Topology
    outline: Outline = eqx.field(static=True)
    whole: Frame

    def __init__(
        self,
        data: Labelled,
        y: Float[np.ndarray, "targets outputs"],
        masks: dict[str, np.ndarray],
        classes: bool,
        room: Room,
        pairs: Any = None,
    ) -> None:
        fields, spare = data.fields, room.vertices - 1
        ends, x = (fields["senders"], fields["receivers"]), fields["x"]
        targets, rows = None, room.vertices if data.level == "vertex" else room.targets
        if data.level == "edge":
            edge = np.arange(len(y)) if pairs is None else joining(ends, pairs)
            chosen = (_padded(end, rows, spare) for end in (ends if pairs is None else pairs))
            targets = Pairs(*chosen, _padded(edge, rows, -1), room.vertices)  # pyright: ignore
        elif data.sizes is not None:
            counts = _padded(data.sizes.T, rows)
            counts[-1] = np.subtract(room[:2], counts.sum(0))
            sizes: Any = tuple(Sizes(largest, 0, largest) for largest in room[-2:])
            targets = Graphs(counts[:, 0], counts[:, 1], room.vertices, sizes)
        senders, receivers = (_padded(end, room.edges, spare) for end in ends)
        self.topology = Topology(senders, receivers, room.vertices, targets)

        arrays = {name: _padded(masks.get(name, y[:0, 0]), rows) for name in SPLITS}
        arrays |= {name: _padded(fields[name], room.edges) for name in ("phi", "edge_x")}
        arrays |= dict(y=_padded(y, rows), present=_padded(fields["present"], room.vertices))
        arrays = {name: to_device(array.astype(float)) for name, array in arrays.items()}
        self.whole = Frame(x=_features(x, room), **arrays)
        splits = ("validation",) if "validation" in masks else ()
        self.outline = Outline(
            (0, 1), x.shape[1], y.shape[1], classes, hold=True, varying=(), splits=splits
        )

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return self.whole


def _padded(array: np.ndarray, rows: int, fill: int = 0) -> np.ndarray:
    widths = [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=fill)


def _features(x: Any, room: Room) -> Any:
    if not scipy.sparse.issparse(x):
        return to_device(_padded(x.astype(float), room.vertices))
    x = x.tocoo()
    rows, columns = _padded(x.row, room.entries, room.vertices - 1), _padded(x.col, room.entries)
    entries = _padded(x.data, room.entries), (rows, columns)
    return SparseMatrix.from_scipy(scipy.sparse.coo_array(entries, (room.vertices, x.shape[1])))
