"""Transforms of a graph. `transform.wrap(process, key=key)` applies one to a whole process.

Those that keep the topology are also functions `transform(frame, topology, key)`, which a
discrete solver can apply to each minibatch.
"""

from ._augment import DropEdge, DropNode, FeatureMask, FeatureNoise
from ._base import AbstractAugmentation, Compose
from ._dummy import DummyVertex
from ._rewire import EdgeSwitching, RandomisedResponse

__all__ = [
    "AbstractAugmentation",
    "Compose",
    "DropEdge",
    "DropNode",
    "DummyVertex",
    "EdgeSwitching",
    "FeatureMask",
    "FeatureNoise",
    "RandomisedResponse",
]
