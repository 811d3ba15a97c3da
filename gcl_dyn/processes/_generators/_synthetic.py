"""What the generators share: undirected edges, a random split, and the frame around them."""

from typing import Any

from jaxtyping import Float, Int

from ..._arrays import namespace
from ..._errors import number
from ...graphs import Frame, Topology


def undirected(first: Any, second: Any, vertices: int) -> Topology:
    """Each pair as an edge, and then each again the other way round."""
    join = namespace(first, second).concatenate
    return Topology(join([first, second]), join([second, first]), vertices)


def training_count(vertices: int, train: float) -> int:
    return max(1, round(vertices * number("train", train, 0, 1, positive=True)))


def ranks(uniform: Float[Any, " vertices"]) -> Int[Any, " vertices"]:
    """Each vertex's place in a random order. The first ones train."""
    xp = namespace(uniform)
    return xp.argsort(xp.argsort(uniform, stable=True))


def synthetic_frame(x: Any, y: Any, phi: Any, present: Any, train: Any, validation: Any) -> Frame:
    """A frame without edge features, in which the vertices in no other split are for testing."""
    return Frame(x, y, phi, phi[:, None][:, :0], present, train, validation, 1 - train - validation)
