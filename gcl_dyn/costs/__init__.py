"""The cost: losses, memory kernels, quadrature of the past, and replay."""

from ._batch import Batch, Group, Moves, Parameters, Point, Scales
from ._cost import Cost, Timeline
from ._losses import Loss
from ._problem import Context, Problem, Vector
from ._quadrature import Quadrature, Weights, gauss, lagrange, subdivide
from ._replay import Memory, Reservoir
from ._samples import Augmentation, Samples
from ._stack import Layout, Move, Stack

__all__ = [
    "Augmentation",
    "Batch",
    "Context",
    "Cost",
    "Group",
    "Layout",
    "Loss",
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
    "Stack",
    "Timeline",
    "Vector",
    "Weights",
    "gauss",
    "lagrange",
    "subdivide",
]
