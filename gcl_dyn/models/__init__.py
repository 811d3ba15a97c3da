"""Graph networks. Any `eqx.Module` from a `GraphsTuple` to vertex outputs is a model, too."""

from ._base import AbstractConvolution, Model, call, predict, propagate
from ._dropout import Dropout, dropouts, with_dropout
from ._gcn import GCN
from ._sgc import SGC

__all__ = [
    "GCN",
    "SGC",
    "AbstractConvolution",
    "Dropout",
    "Model",
    "call",
    "dropouts",
    "predict",
    "propagate",
    "with_dropout",
]
