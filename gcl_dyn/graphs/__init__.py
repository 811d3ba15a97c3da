"""Graphs on `jraph.GraphsTuple`, and the sparse operator that multiplies by them."""

from ._blocks import Blocks
from ._checks import SPLITS, check_arrays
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
    stored_features,
)
from ._sparse import Pattern, SparseMatrix, pair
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
    "Pattern",
    "SparseMatrix",
    "Topology",
    "check_arrays",
    "dense",
    "graph",
    "graph_fields",
    "model_input",
    "pair",
    "stored_features",
]
