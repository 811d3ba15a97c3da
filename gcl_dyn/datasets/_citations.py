"""Citation and co-author graphs, in the npz and LINQS formats."""

from pathlib import Path
from typing import Any

import jraph
import numpy as np
import pandas as pd
import scipy.sparse

from .._errors import InputError, require_memory
from ._graph import static_graph
from ._reading import reading
from ._tables._cells import positions
from ._tables._fixed import fixed_table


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

        adjacency = scipy.sparse.coo_array(matrix("adj"))
        x, y = matrix("attr"), stored.get("labels")
    ends = adjacency.row, adjacency.col
    return static_graph(adjacency.shape[0], ends, x, y, phi=adjacency.data, directed=directed)  # pyright: ignore


def read_linqs(content: Path, *, directed: bool = False) -> jraph.GraphsTuple:
    """`name.content` and `name.cites`. Citations of papers without content are left out."""
    papers = fixed_table(content, 3, separator="\t", text=[0])
    ids = pd.Index(np.asarray(papers.ids(0)))
    papers.check(0, ~ids.duplicated(), "listed once")
    x = scipy.sparse.csr_array(papers.matrix(slice(1, -1)), dtype="f4")
    links = fixed_table(cites := content.with_suffix(".cites"), 2, separator="\t", text=[0, 1])
    cited, citing = (positions(links.ids(end), ids) for end in (0, 1))
    if not (known := (cited >= 0) & (citing >= 0)).any():
        raise InputError(f"No line of {cites} joins two papers of {content}.")
    y = pd.factorize(papers.cells.iloc[:, -1], sort=True)[0]
    return static_graph(len(ids), (citing[known], cited[known]), x, y, directed=directed)
