"""Graph networks. Any `eqx.Module` from a `GraphsTuple` to vertex outputs is a model, too."""

from ._base import AbstractConvolution, Model, call, predict, propagate
from ._dropout import Dropout, dropouts, with_dropout
from ._gat import GAT
from ._gcn import GCN, ResidualGCN
from ._gin import GIN
from ._heads import EdgeHead, GraphHead
from ._mlp import APPNP, MLP
from ._mpnn import MPNN
from ._sage import GraphSAGE
from ._sgc import SGC

__all__ = [
    "APPNP",
    "GAT",
    "GCN",
    "GIN",
    "MLP",
    "MPNN",
    "SGC",
    "AbstractConvolution",
    "Dropout",
    "EdgeHead",
    "GraphHead",
    "GraphSAGE",
    "Model",
    "ResidualGCN",
    "call",
    "dropouts",
    "predict",
    "propagate",
    "with_dropout",
]
