"""What several analyses need to know about their arguments."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from .._arrays import Scalar, to_device, traced
from .._errors import InputError
from ..dynamics import AbstractTrajectory, Held, Solution


def successful(name: str, solution: Any) -> Solution:
    if not isinstance(solution, Solution):
        raise InputError(f"{name} must be what solve returns; got {type(solution).__name__}.")
    if traced(solution) or np.ndim(solution.value) != 1:
        raise InputError(f"{name} must be one solution, outside any JAX transformation.")
    if not solution.successful:
        reason = solution.outcome.message(solution.recipe.process.outline.clock.origin)
        raise InputError(f"{name} is a failed solve. {reason}")
    return solution


def leaps(trajectory: AbstractTrajectory, times: np.ndarray) -> dict[float, np.ndarray]:
    """By how much the weights jump, at those of the times where it is more than rounding."""
    cuts = np.intersect1d(trajectory.cuts[:-1], times)
    if trajectory.continuous or len(cuts) == 0:
        return {}
    before, after = jax.device_get(_both_sides(trajectory, to_device(cuts)))
    rounding = 0 if isinstance(trajectory, Held) else 256 * np.finfo(after.dtype).eps
    jumps = np.abs(after - before).max(1) > rounding * np.abs(after).max()
    return dict(zip(cuts[jumps].tolist(), (after - before)[jumps], strict=True))


@eqx.filter_jit
def _both_sides(trajectory: AbstractTrajectory, times: Array) -> tuple[Array, Array]:
    def at(t: Scalar) -> tuple[Array, Array]:
        before = trajectory if isinstance(trajectory, Held) else trajectory.around(t, "left")
        return before(t), trajectory.around(t)(t)

    return jax.lax.map(at, times)
