"""Planes through the cost and through the game, for contour plots."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import Scalar, to_device
from .._errors import InputError, count, number
from ..costs import Cost, Problem, Vector
from ..dynamics import PRECISION, Solution
from ..models import Model
from ..policies import Game
from ..processes import AbstractProcess, Index
from ._checks import successful
from ._position import Position, best_moves, survey


def landscape(solution: Solution, t: float | None = None, *, points: int = 41) -> xarray.Dataset:
    """The saved weights in their principal plane, and the evaluation `cost` at `t` over that plane.

    `t` is by default the end. The plane is parallel to the two main directions of the `path`, and
    goes through the saved weights nearest to `t`, where the cost is therefore the true one. The
    attribute `explained` is the share of the path's variance that it holds.
    """
    process, side = successful("solution", solution).recipe.process, solution.recipe.side
    t = process.t1 if t is None else number("t", t, process.t0, process.t1)
    weights, points = np.asarray(solution.weights), count("points", points, 2)
    if min(weights.shape) < 2 or not np.ptp(weights, axis=0).any():
        raise InputError("A plane needs at least 2 weights that move, saved at 2 or more times.")
    _, spread, directions = np.linalg.svd(weights - weights.mean(0), full_matrices=False)
    centre = weights[np.abs(solution.t - t).argmin()]
    path = (weights - centre) @ directions[:2].T
    margin = 0.25 * np.ptp(path, axis=0).max()
    first, second = np.linspace(path.min(0) - margin, path.max(0) + margin, points).T
    grid = np.stack(np.meshgrid(first, second), -1).reshape(-1, 2).astype(weights.dtype)
    piece = np.searchsorted(process.breakpoints[1:-1], t, side).astype(np.int32)  # pyright: ignore
    course, clock = solution.course, process.outline.clock
    with jax.default_matmul_precision(PRECISION):
        when = to_device(np.float64(t)), to_device(piece)
        costs = _plane(course.problem, course.cost, *when, centre, directions[:2], grid)
    return xarray.Dataset(
        dict(
            cost=(("second", "first"), np.asarray(costs).reshape(points, points)),
            path=(("t", "axis"), path),
            directions=(("axis", "parameter"), directions[:2]),
        ),
        dict(first=first, second=second, t=clock.origin + np.asarray(solution.t)),
        dict(
            explained=float((spread[:2] ** 2).sum() / (spread**2).sum()),
            time=clock.origin + t,
            policy=solution.name,
        ),
    )


def saddle(
    process: AbstractProcess,
    model: Model,
    cost: Cost,
    game: Game,
    t: float | None = None,
    *,
    reach: float | None = None,
    points: int = 41,
    key: PRNGKeyArray | None = None,
) -> xarray.Dataset:
    """The `objective` H just before `t`, along one line of the leader's and one of the follower's.

    The follower plays a multiple, from -1 to 1, of its best replies to the model's weights. The
    leader moves up to `reach` either way (by default 5% of the weights' norm) in the `direction` in
    which those replies change its gradient most.
    """
    points, key = count("points", points, 2), jax.random.key(0) if key is None else key
    with jax.default_matmul_precision(PRECISION):
        position = Position.of(process, model, cost, game, t)
        found = survey(position, position.weights, key)
        moved = {name: r.gradients[r.values.argmax()] for name, r in found.replies.items()}
        direction = jax.device_get(position).mixed(found.gradient, moved) - found.gradient
        if np.linalg.norm(direction) <= 1e-6 * np.linalg.norm(found.gradient):
            raise InputError("The follower does not affect the leader; raise its radius or beta.")
        direction /= np.linalg.norm(direction)
        size = 0.05 * (np.linalg.norm(position.weights) or 1) if reach is None else reach
        follower = np.linspace(-1, 1, points, dtype=direction.dtype)
        leader = number("reach", size, positive=True) * follower
        values = _objectives(position, best_moves(found), direction, leader, follower)
    return xarray.Dataset(
        dict(
            objective=(("follower", "leader"), np.asarray(values)),
            direction=("parameter", direction),
        ),
        dict(leader=leader, follower=follower),
    )


@eqx.filter_jit
def _plane(
    problem: Problem,
    cost: Cost,
    t: Scalar,
    piece: Index,
    centre: Vector,
    directions: Float[np.ndarray, "2 parameters"],
    grid: Float[np.ndarray, "points 2"],
) -> Float[Array, " points"]:
    batch = problem.batch(cost, t.astype(problem.dtype), problem.context(piece), reused=True)
    return jax.lax.map(lambda at: batch.value(problem.parameters(centre + at @ directions)), grid)


@eqx.filter_jit
def _objectives(
    position: Position, best: dict[str, Any], direction: Vector, leader: Array, follower: Array
) -> Float[Array, "follower leader"]:
    whole = {name: jnp.ones(1, direction.dtype) for name in best}

    def row(scale: Scalar) -> Array:
        moves = jax.tree.map(lambda part: scale * part, best)
        return jax.lax.map(
            lambda s: position.objective(position.weights + s * direction, moves, whole), leader
        )

    return jax.lax.map(row, follower)
