"""Where a trajectory's weights jump."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from .._arrays import Scalar, to_device
from ..dynamics import AbstractTrajectory, Held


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
