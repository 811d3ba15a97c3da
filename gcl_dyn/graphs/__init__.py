"""Graphs on `jraph.GraphsTuple`, and the sparse operator that multiplies by them."""

from ._blocks import Blocks
from ._checks import SPLITS, check_arrays, check_pairs
from ._forest import Neighbours, forest, tree_size
from ._frame import (
    EDGE_FIELDS,
    FIELDS,
    SOURCES,
    VERTEX_FIELDS,
    Features,
    Frame,
    dense,
    graph,
    graph_fields,
    model_input,
    squared_rows,
    stored_features,
    unpack,
)
from ._hops import Hop, Wiring
from ._packing import Packing, Runs, pack
from ._sparse import Pattern, SparseMatrix, pair
from ._targets import Graphs, Pairs, Sizes, joining
from ._topology import Topology

__all__ = [
    "EDGE_FIELDS",
    "FIELDS",
    "SOURCES",
    "SPLITS",
    "VERTEX_FIELDS",
    "Blocks",
    "Features",
    "Frame",
    "Graphs",
    "Hop",
    "Neighbours",
    "Packing",
    "Pairs",
    "Pattern",
    "Runs",
    "Sizes",
    "SparseMatrix",
    "Topology",
    "Wiring",
    "check_arrays",
    "check_pairs",
    "dense",
    "forest",
    "graph",
    "graph_fields",
    "joining",
    "model_input",
    "pack",
    "pair",
    "squared_rows",
    "stored_features",
    "tree_size",
    "unpack",
]
