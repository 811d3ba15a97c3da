from ._convert import from_networkx, from_pyg, from_scipy
from ._describe import describe
from ._graph import labelled_graph
from ._named import fetch, load, names
from ._read import read
from ._tables._read import read_table

__all__ = [
    "describe",
    "fetch",
    "from_networkx",
    "from_pyg",
    "from_scipy",
    "labelled_graph",
    "load",
    "names",
    "read",
    "read_table",
]
