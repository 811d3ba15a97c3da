"""What the first-order jump terms leave out."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._arrays import Scalar, to_device
from .._errors import InputError, SolveError
from ..costs import Vector
from ..dynamics import PARTS, PRECISION, AbstractTrajectory, Displaced, Solution, fulfil, jump
from ..policies import Optimal
from ..processes import AbstractProcess, Index
from ._checks import successful
from ._leaps import leaps


def remainder(solution: Solution) -> Float[np.ndarray, " t"]:
    """The exact effect of each jump on the value, less its first-order terms; 0 between jumps.

    The exact effect is `V(t, 0, w) - V(t, -dG, w)`, and takes one more solve for each jump. A flow
    reacts to the undone jump, and Optimal is optimised again. Any other weights do not react, and
    their own jump is undone too. The result is as accurate as the value: about `rtol * L`.
    """
    if not successful("solution", solution).terms:
        raise InputError("The remainder is what the terms leave out; solve with terms=True.")
    recipe, times = solution.recipe, np.asarray(solution.t)
    process, origin = recipe.process, recipe.process.outline.clock.origin
    reacts = recipe.flows or isinstance(recipe.policy, Optimal)
    own = {} if reacts else leaps(solution.trajectory, times)
    places = np.flatnonzero(np.isin(times, [*process.jumps, *own]))
    left_out = np.asarray(solution.value) - sum(
        np.asarray(solution.terms[f"jump_{part}"]) for part in PARTS
    )

    result, pieces = np.zeros_like(left_out), recipe.schedule.pieces[recipe.schedule.holding(times)]
    for i, place in enumerate(places.tolist()):
        t, piece = times[place], to_device(pieces[place])
        offset, moved = _undoing(process, piece, to_device(np.bool_(t in process.jumps)))
        if not moved and t not in own:
            continue
        changes = _response(solution, place, piece, own.get(t))
        undone = replace(recipe, process=Displaced(process, offset, piece), **changes)
        # Every jump saves at the same times, so that all share one compilation.
        with jax.default_matmul_precision(PRECISION):
            panels, dense = solution.course.problem.timeline.panels, solution.converged is not None
            other = fulfil(undone, panels, times[places], dense=dense)
        if not other.successful:
            reason = other.outcome.message(origin)
            raise SolveError(f"Undoing the jump at t = {origin + t:g} failed. {reason}")
        result[place] = left_out[place] - np.asarray(other.value)[i]
        if other.converged is not None and not (other.converged and solution.converged):
            result[place] = np.nan
            warnings.warn(
                f"Optimal did not converge, so the remainder at t = {origin + t:g} is NaN. Raise "
                "its iterations.",
                stacklevel=2,
            )
    return result


def _response(solution: Solution, place: int, piece: Index, leap: Any) -> dict[str, Any]:
    """What changes in the recipe, besides the process. A flow's past repeats itself unaided."""
    recipe = solution.recipe
    if isinstance(recipe.policy, Optimal):
        if not recipe.policy.priced:
            return {}
        policy = eqx.tree_at(lambda policy: policy.first, recipe.policy, piece)
        return dict(policy=policy, model=solution.model(solution.t[place]))
    if recipe.flows:
        return {}
    trajectory = solution.trajectory
    offset = np.zeros_like(solution.course.problem.initial) if leap is None else -leap
    return dict(
        policy=_Shifted(trajectory.cuts, trajectory, jax.device_put(offset)),
        cost=solution.course.cost,
        evaluation=None,
        replay=None,
        penalty=None,
        integrator=recipe.integrator.explicit(),
    )


@eqx.filter_jit
def _undoing(process: AbstractProcess, piece: Index, jumps: Array) -> tuple[dict[str, Array], Any]:
    """The displacement that undoes the jump into a piece, and whether it moves anything."""
    offset = {name: jnp.where(jumps, -change, 0) for name, change in jump(process, piece).items()}
    return offset, sum(jnp.count_nonzero(change) for change in offset.values())


class _Shifted(AbstractTrajectory):
    cuts: tuple[float, ...] = eqx.field(static=True)
    trajectory: AbstractTrajectory
    offset: Vector

    def segment(self, index: Any) -> Callable[[Scalar], Vector]:
        return eqx.Partial(_shift, self.trajectory.segment(index), self.offset)


def _shift(weights: Callable[[Scalar], Vector], offset: Vector, t: Scalar) -> Vector:
    return weights(t) + offset
