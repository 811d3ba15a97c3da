"""Readers of public graph formats and of your own tables, and conversion from other libraries."""

from ._collections import labelled_graph
from ._convert import from_networkx, from_pandas, from_pyg, from_scipy
from ._describe import describe
from ._named import fetch, load, names
from ._planetoid import read_planetoid
from ._read import read
from ._tables import read_table

__all__ = [
    "describe",
    "fetch",
    "from_networkx",
    "from_pandas",
    "from_pyg",
    "from_scipy",
    "labelled_graph",
    "load",
    "names",
    "read",
    "read_planetoid",
    "read_table",
]
