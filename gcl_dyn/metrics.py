"""Scores of predictions, and summaries of a performance matrix."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float


def accuracy(
    outputs: Float[Array, "vertices classes"],
    y: Float[Array, "vertices classes"],
    seen: Bool[Array, " classes"],
) -> Float[Array, " vertices"]:
    """The probability that `y` gives to each vertex's predicted class, among those seen."""
    predicted = jnp.where(seen[None], outputs, -jnp.inf).argmax(-1)
    return jnp.take_along_axis(y, predicted[:, None], axis=-1)[:, 0]


def squared_error(
    outputs: Float[Array, "vertices outputs"], y: Float[Array, "vertices outputs"]
) -> Float[Array, " vertices"]:
    """Each vertex's squared error, averaged over the outputs."""
    return ((outputs - y) ** 2).mean(-1)


def average_performance(matrix: Float[np.ndarray, "tasks tasks"]) -> float:
    """The final score, averaged over the tasks that have one."""
    return float(np.nanmean(matrix[-1]))


def average_forgetting(matrix: Float[np.ndarray, "tasks tasks"]) -> float:
    """The final score minus the score just after learning, averaged over all tasks but the last.

    For accuracy, negative means forgetting. With nothing to forget it is 0.
    """
    changes = (matrix[-1] - np.diagonal(matrix))[:-1]
    return float(np.nanmean(changes)) if np.isfinite(changes).any() else 0.0
