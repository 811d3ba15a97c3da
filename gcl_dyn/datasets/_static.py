"""Static graphs: how every reader builds one, and the npz and LINQS formats."""

from pathlib import Path
from typing import Any

import jraph
import numpy as np
import pandas as pd
import scipy.sparse

from .._errors import InputError, flag, require_memory
from ..graphs import check_arrays, graph
from ._layout import reading


def static_graph(
    vertices: int,
    ends: Any,
    x: Any = None,
    y: Any = None,
    *,
    directed: bool = False,
    phi: Any = None,
    edge_x: Any = None,
    **masks: Any,
) -> jraph.GraphsTuple:
    """The graph of `ends`, (senders, receivers), without loops or repeats.

    The weights of repeated edges add up. Unless `directed`, a pair takes the heavier of its two
    directions. Without `x`, the features are log(1 + degree) and its mean over the neighbours.
    """
    y = np.full(vertices, -1) if y is None else y
    given = dict(x=np.ones((vertices, 1)), y=y, phi=phi, edge_x=edge_x)
    arrays = check_arrays(ends[0], ends[1], given)
    senders, receivers = (arrays[end].astype(np.int64) for end in ("senders", "receivers"))
    rows = np.flatnonzero(senders != receivers)
    codes = senders[rows] * vertices + receivers[rows]
    codes, first, edge = np.unique(codes, return_index=True, return_inverse=True)
    weights = np.ones(len(codes)) if phi is None else np.bincount(edge, arrays["phi"][rows])
    rows = rows[first]
    if not flag("directed", directed):
        heaviest = np.argsort(-weights, kind="stable")
        both = np.stack([codes, codes % vertices * vertices + codes // vertices], axis=1)
        codes, first = np.unique(both[heaviest], return_index=True)
        rows, weights = rows[heaviest[first // 2]], weights[heaviest[first // 2]]
    senders, receivers = np.divmod(codes, vertices)
    if x is None:
        degree = np.bincount(receivers, None, vertices)
        around = np.bincount(receivers, np.log1p(degree)[senders], vertices)
        x = np.stack([np.log1p(degree), around / np.maximum(degree, 1)], axis=1)
    return graph(x, senders, receivers, y, phi=weights, edge_x=arrays["edge_x"][rows], **masks)


def read_npz(path: Path, *, directed: bool = False) -> jraph.GraphsTuple:
    """CSR parts named `adj_*` and `attr_*`, or `adj_matrix.*`. Pickled members are never opened."""
    with reading(path), np.load(path, allow_pickle=False) as stored:
        require_memory(sum(member.file_size for member in stored.zip.filelist), f"Reading {path}")

        def matrix(name: str) -> Any:
            for prefix in (f"{name}_", f"{name}_matrix."):
                if prefix + "data" in stored:
                    parts = tuple(stored[prefix + part] for part in ("data", "indices", "indptr"))
                    found = scipy.sparse.csr_array(parts, tuple(stored[prefix + "shape"]))
                    found.check_format()
                    return found
            return stored.get(f"{name}_matrix")

        adjacency, x, y = (
            scipy.sparse.coo_array(matrix("adj")),
            matrix("attr"),
            stored.get("labels"),
        )
    ends = adjacency.row, adjacency.col
    return static_graph(adjacency.shape[0], ends, x, y, phi=adjacency.data, directed=directed)  # pyright: ignore


def read_linqs(content: Path, *, directed: bool = False) -> jraph.GraphsTuple:
    """`name.content` and `name.cites`. Citations of papers without content are left out."""
    with reading(content):
        papers = pd.read_csv(content, sep="\t", header=None, dtype={0: str})
        ids, x = pd.Index(papers[0]), scipy.sparse.csr_array(papers.iloc[:, 1:-1].to_numpy("f4"))
    for name in ids[ids.duplicated()][:1]:
        raise InputError(f"{content} lists {name!r} twice.")
    with reading(cites := content.with_suffix(".cites")):
        links: Any = pd.read_csv(cites, sep="\t", header=None, dtype=str)
        cited, citing = ids.get_indexer(links[0]), ids.get_indexer(links[1])
    known, y = (cited >= 0) & (citing >= 0), pd.factorize(papers.iloc[:, -1], sort=True)[0]
    return static_graph(len(ids), (citing[known], cited[known]), x, y, directed=directed)
