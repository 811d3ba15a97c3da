"""The cost: losses, memory kernels, quadrature of the past, replay, and penalties."""

from ._batch import Batch, Group, Moves, Parameters, Point, Scales
from ._checks import first_outputs
from ._condensed import CaT, Centres
from ._cost import Cost, Timeline
from ._losses import Loss
from ._memory import AbstractReplay, Memory
from ._minibatch import minibatches
from ._penalties import EWC, MAS, TWP, AbstractPenalty, LwF
from ._problem import Context, Problem, Vector
from ._quadrature import Quadrature, Weights, gauss, lagrange, subdivide
from ._samples import Augmentation, Samples
from ._scene import Scene, outputs_on
from ._selection import Balanced, Reservoir
from ._stack import Layout, Move, Stack

__all__ = [
    "EWC",
    "MAS",
    "TWP",
    "AbstractPenalty",
    "AbstractReplay",
    "Augmentation",
    "Balanced",
    "Batch",
    "CaT",
    "Centres",
    "Context",
    "Cost",
    "Group",
    "Layout",
    "Loss",
    "LwF",
    "Memory",
    "Move",
    "Moves",
    "Parameters",
    "Point",
    "Problem",
    "Quadrature",
    "Reservoir",
    "Samples",
    "Scales",
    "Scene",
    "Stack",
    "Timeline",
    "Vector",
    "Weights",
    "first_outputs",
    "gauss",
    "lagrange",
    "minibatches",
    "outputs_on",
    "subdivide",
]
