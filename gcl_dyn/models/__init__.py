"""Graph networks. Any `eqx.Module` from a `GraphsTuple` to vertex outputs is a model, too."""

from ._base import AbstractConvolution, Model, predict, propagate
from ._gcn import GCN
from ._sgc import SGC

__all__ = ["GCN", "SGC", "AbstractConvolution", "Model", "predict", "propagate"]
