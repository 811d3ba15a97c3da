"""Evidence that given weights are, or are not, a local Stackelberg equilibrium."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import scipy.optimize
import scipy.sparse.linalg
from jaxtyping import PRNGKeyArray

from .._errors import count, number
from ..costs import Cost, Vector
from ..dynamics import PRECISION
from ..models import Model
from ..policies import Game
from ..processes import AbstractProcess
from ._position import PAIRS, STEPS, Position, Survey, survey

_DENSE = 64  # up to this many weights, the whole Hessian takes no more products than Lanczos
_PENALTY = 1e4  # on shares that do not sum to 1


@dataclasses.dataclass(frozen=True)
class Certificate:
    """`equilibrium` is true if there are no `objections`.

    - `cost`: J. `objective`: H at the best replies.
    - `gain`: for each move, how far the best reply found raises J. `gap`: how much of that the
      played reply misses.
    - `residual`: the norm of the smallest convex combination of the leader's gradients over the
      best replies.
    - `curvatures`: the least and the greatest of H in the weights, against that combination.
    """

    cost: float
    objective: float
    gain: dict[str, float]
    gap: dict[str, float]
    residual: float
    curvatures: tuple[float, float]
    objections: tuple[str, ...]

    @property
    def equilibrium(self) -> bool:
        return not self.objections

    def __str__(self) -> str:
        lines = [
            "A local equilibrium" if self.equilibrium else "Not certified",
            f"J = {self.cost:.6g}, and H = {self.objective:.6g} at the best replies",
            *(f"{k}: gain {self.gain[k]:.3g}, gap {self.gap[k]:.3g}" for k in self.gap),
            f"leader: residual {self.residual:.3g}, curvature from {self.curvatures[0]:.3g} to "
            f"{self.curvatures[1]:.3g}",
        ]
        return "\n  ".join([*lines, *self.objections])


def certificate(
    process: AbstractProcess,
    model: Model,
    cost: Cost,
    game: Game,
    t: float | None = None,
    *,
    tolerance: float = 1e-3,
    starts: int = 2 * PAIRS,
    steps: int = STEPS,
    key: PRNGKeyArray | None = None,
) -> Certificate:
    """Test the model's weights in the game on the cost just before `t`, by default the end.

    Best replies are sought from `starts` random moves and from the one that `game` plays, for at
    most `steps` steps each, with the radii fixed at their size for these weights. `tolerance`
    bounds each gap as a share of its gain, the residual, and any negative curvature.

    A search can miss a better reply, so a gap is a lower bound. The curvature holds the replies
    fixed, and is at most that of the leader's true problem: the test errs towards refusing.
    """
    tolerance = number("tolerance", tolerance, 0, 1, positive=True)
    pairs, key = (count("starts", starts) + 1) // 2, jax.random.key(0) if key is None else key
    with jax.default_matmul_precision(PRECISION):
        position = Position.of(process, model, cost, game, t)
        found = survey(position, position.weights, key, pairs, count("steps", steps))
        least = combination(position, np.asarray(position.weights), found, tolerance)
        moves = {name: replies.moves for name, replies in found.replies.items()}
        dtype = found.gradient.dtype
        curvatures = least.multiplier + _extremes(
            lambda v: np.asarray(_curve(position, moves, least.shares, v.astype(dtype)), float),
            len(found.gradient),
        )

    best = {name: float(replies.values.max()) for name, replies in found.replies.items()}
    gap = {name: best[name] - float(replies.played) for name, replies in found.replies.items()}
    objections = []
    for name in (name for name in best if game.beta[name] > 0):
        slack = _slack(found, name, tolerance)
        if gap[name] > slack:
            objections.append(f"The follower's move in the {name} is not its best reply.")
        if best[name] - found.replies[name].halfway.max() > slack:
            objections.append(f"The search in the {name} was still climbing; raise steps.")
    if least.residual > tolerance:
        objections.append("The leader can still descend.")
    if curvatures[0] < -tolerance:
        objections.append("The leader's objective curves downwards in some direction.")
    return Certificate(
        float(found.cost),
        float(jax.device_get(position).mixed(found.cost, best)),
        {name: value - float(found.cost) for name, value in best.items()},
        gap,
        least.residual,
        (float(curvatures[0]), float(curvatures[1])),
        tuple(objections),
    )


class Combination(NamedTuple):
    """`shares` weigh each move's replies. `multiplier` is that of an active bound."""

    residual: float
    shares: dict[str, np.ndarray]
    multiplier: float


def combination(
    position: Position, weights: np.ndarray, found: Survey, tolerance: float
) -> Combination:
    """The shortest gradient of H over all mixtures of the replies that tie for the best."""
    game, names = position.game, list(found.replies)
    beta = np.array([float(game.beta[name]) for name in names])
    values = np.stack([found.replies[name].values for name in names])
    slacks = np.array([_slack(found, name, tolerance) for name in names])
    move, start = np.nonzero(values >= (values.max(1) - slacks)[:, None])
    gradients = np.stack([found.replies[name].gradients for name in names])[move, start]
    touches = game.bound is not None and np.linalg.norm(weights) >= (1 - 1e-4) * float(game.bound)
    columns = np.vstack([beta[move, None] * gradients / (1 + beta.sum()), touches * weights]).T
    base = found.gradient / (1 + beta.sum())

    sums = np.append(move, -1) == np.arange(len(names))[:, None]
    penalty = _PENALTY * max(np.linalg.norm(columns, axis=0).max(), np.linalg.norm(base), 1e-30)
    mix = scipy.optimize.nnls(
        np.vstack([columns / penalty, sums]),
        np.append(-base / penalty, np.ones(len(names))),
        maxiter=100 * columns.shape[1],
    )[0]
    mix[:-1] /= (sums @ mix)[move]
    shares = np.zeros_like(values)
    shares[move, start] = mix[:-1]
    residual = float(np.linalg.norm(base + columns @ mix))
    return Combination(residual, dict(zip(names, shares, strict=True)), float(mix[-1]))


def _slack(found: Survey, name: str, tolerance: float) -> float:
    """How far below the best a reply may fall. It shrinks with the gain, so idling never passes."""
    best = found.replies[name].values.max()
    return float(tolerance * (best - found.cost) + 16 * np.finfo(best.dtype).eps * abs(best))


@eqx.filter_jit
def _curve(position: Position, moves: dict[str, Any], shares: dict, direction: Any) -> Vector:
    gradient = jax.grad(lambda weights: position.objective(weights, moves, shares))
    return jax.jvp(gradient, (position.weights,), (direction,))[1]


def _extremes(product: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
    """The least and the greatest eigenvalue of a symmetric operator."""
    if size <= _DENSE:
        return np.linalg.eigvalsh(np.stack([product(row) for row in np.eye(size)]))[[0, -1]]
    start = np.random.default_rng(0).normal(size=size)

    def greatest(matvec: Callable, tolerance: Any) -> float:
        operator = scipy.sparse.linalg.LinearOperator((size, size), matvec, dtype=float)  # pyright: ignore
        return scipy.sparse.linalg.eigsh(operator, 1, which="LA", v0=start, tol=tolerance)[0][0]

    # The tolerance is relative, so an eigenvalue near 0 is found by its distance from the top.
    top = greatest(product, 1e-6)
    return np.array([2 * top - greatest(lambda v: 2 * top * v - product(v), 1e-5), top])
