"""Checks on the arguments that several processes take."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from .._errors import InputError, choice, count, number, require_memory
from ._base import AbstractProcess

MOST_PIECES = 100_000  # float32 tells few more unit pieces apart


def checked_process(process: Any) -> AbstractProcess:
    if not isinstance(process, AbstractProcess):
        raise InputError(
            f"process must be a process; got {type(process).__name__}. "
            "Make one from a single graph with Static(graph, horizon)."
        )
    return process


def vertex_process(process: Any) -> AbstractProcess:
    """What wrappers and descriptions take: they read one label for each vertex."""
    if checked_process(process).topology.targets is not None or process.outline.head is not None:
        raise InputError(
            "This takes a process with labels on its vertices and no task identity; got "
            f"{type(process).__name__} with {process.topology.level} labels."
        )
    return process


def holds(interpolation: str) -> bool:
    return choice("interpolation", interpolation, ("hold", "linear")) == "hold"


def even_times(start: float, end: float, pieces: int) -> np.ndarray:
    require_memory(100 * count("pieces", pieces), f"{pieces:,} pieces")
    return np.linspace(start, end, pieces + 1)


def split_ends(split: Any, wanted: str = "three fractions") -> np.ndarray:
    """The share that trains, and the share that trains or validates."""
    if np.shape(split) != (3,) or not np.isclose(sum(number("split", f, 0, 1) for f in split), 1):
        raise InputError(f"split must be {wanted} that sum to 1; got {split!r}.")
    number("split[0]", split[0], positive=True)
    return np.cumsum(split)[:2]


def require_room(vertices: int, edges: float, width: int, extra: float = 0) -> None:
    """Refuse a graph with `width` numbers for each vertex that memory or 32-bit indices can't hold.

    The bytes for each directed edge and each number cover what sampling holds for a moment.
    """
    what = f"A graph of {vertices:,} vertices and {int(edges):,} directed candidate edges"
    itemsize = jnp.result_type(float).itemsize
    require_memory(
        (64 + 4 * itemsize) * (edges + vertices) + 3 * itemsize * width * vertices + extra, what
    )
    if edges + vertices >= 2**31:
        raise InputError(f"{what} is past the limit of {2**31 - 1:,} for the two together.")
