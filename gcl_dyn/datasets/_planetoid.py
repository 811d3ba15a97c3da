"""The Planetoid files of Cora, CiteSeer and PubMed."""

import collections
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jraph
import numpy as np
import scipy.sparse

from ._graph import static_graph
from ._reading import reading

_VALIDATION_SIZE = 500  # the public split validates on the vertices after the training ones
_ALLOWED = {
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("scipy.sparse.csr", "csr_matrix"): scipy.sparse.csr_matrix,
    ("collections", "defaultdict"): collections.defaultdict,
    ("__builtin__", "list"): list,
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not plain data")
        return _ALLOWED[module, name]


def read_planetoid(neighbours: Path) -> jraph.GraphsTuple:
    """The graph and public split in `ind.<name>.graph` and its siblings. No file can run code."""

    def read(part: str) -> Any:
        with reading(path := neighbours.with_suffix(f".{part}")):
            if part == "test.index":
                return np.loadtxt(path, dtype=int, ndmin=1)
            with path.open("rb") as file:
                stored = _ArraysOnly(file, encoding="latin1").load()
            if scipy.sparse.issparse(stored):
                stored.check_format()  # SciPy trusts the indices from here on
            return stored

    with reading(neighbours.parent):
        return _assemble(read)


def _assemble(read: Callable[[str], Any]) -> jraph.GraphsTuple:
    known, held_out, neighbours = read("ally"), read("test.index"), read("graph")
    ids = np.concatenate([np.arange(len(known)), held_out])
    vertices = max(ids.max(), *neighbours) + 1
    # CiteSeer skips some test ids: those vertices have neither features nor a label.
    rows: Any = scipy.sparse.vstack([read("allx"), read("tx")]).tocoo()
    x = scipy.sparse.csr_array((rows.data, (ids[rows.row], rows.col)), (vertices, rows.shape[1]))
    one_hot, y = np.concatenate([known, read("ty")]), np.full(vertices, -1)
    y[ids] = np.where(one_hot.any(1), one_hot.argmax(1), -1)
    edges = np.array([(s, r) for s, ends in neighbours.items() for r in ends])

    vertex, training = np.arange(vertices), len(read("y"))
    validation = (vertex >= training) & (vertex < min(training + _VALIDATION_SIZE, len(known)))
    masks = dict(train=vertex < training, validation=validation, test=np.isin(vertex, held_out))
    return static_graph(int(vertices), edges.T, x, y, directed=True, **masks)
