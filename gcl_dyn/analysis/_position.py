"""The game at one time: its objective at given moves, and a search for the best replies."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import Scalar, add, stream, take, to_device
from .._errors import InputError, SolveError, number
from ..costs import Batch, Cost, Vector
from ..dynamics import GCLTerm
from ..models import Model
from ..policies import AbstractSpace, Game
from ..processes import AbstractProcess, Index

PAIRS, STEPS = 4, 400  # of a search for the best replies
_QUADRATURE_ERROR = 1e-5
_REFINEMENTS = 6
_SIZES = 1e-7, 1e6  # of the search's step, in radii


class Replies(NamedTuple):
    """Where the searches in one move's space ended. The first began at the reply that was played.

    `values` are the displaced J, `halfway` the same after half the steps, and `gradients` its
    partial derivatives in the weights.
    """

    played: Scalar
    moves: Any
    values: Float[Array, " starts"]
    halfway: Float[Array, " starts"]
    gradients: Float[Array, "starts parameters"]


class Survey(NamedTuple):
    """J and its gradient, and the best replies for each move."""

    cost: Scalar
    gradient: Vector
    replies: dict[str, Replies]


class Position(eqx.Module):
    """The game on `J(t-, .)`, which is what a Stackelberg step that ends at `t` plays."""

    term: GCLTerm
    t: Scalar
    piece: Index

    @staticmethod
    def of(process: AbstractProcess, model: Model, cost: Cost, game: Game, t: Any) -> Position:
        if not isinstance(game, Game):
            raise InputError(f"game must be a gcl_dyn.Game; got {type(game).__name__}.")
        term = GCLTerm(process, model, cost, game)
        t = process.t1 if t is None else number("t", t, process.t0, process.t1)
        for _ in range(_REFINEMENTS):
            coarse = np.asarray(process.outline.hold or _errors(term) <= _QUADRATURE_ERROR) == 0
            if not coarse.any():
                piece = np.searchsorted(process.breakpoints[1:-1], t, "left").astype(np.int32)
                return Position(term, to_device(np.float64(t)), to_device(piece))
            finer = term.problem.timeline.panels.bisect(coarse)
            term = GCLTerm(process, model, cost, game, quadrature=finer)
        raise SolveError(
            "The loss changes too abruptly to be integrated over the past. Declare a breakpoint "
            "where it does, or use a smooth activation."
        )

    @property
    def game(self) -> Game:
        return self.term.policy  # pyright: ignore[reportReturnType]

    @property
    def weights(self) -> Vector:
        return self.term.problem.initial

    @property
    def batch(self) -> Batch:
        problem = self.term.problem
        t, context = self.t.astype(problem.dtype), problem.context(self.piece)
        return problem.batch(self.term.cost, t, context, reused=True)

    def mixed(self, base: Any, moved: dict[str, Any]) -> Any:
        """H from J and each displaced J, or the same for their derivatives."""
        beta = {name: self.game.beta[name] for name in moved}
        return (base + sum(beta[name] * moved[name] for name in moved)) / (1 + sum(beta.values()))

    def objective(self, weights: Vector, moves: dict[str, Any], shares: dict[str, Array]) -> Scalar:
        """H at other weights, against a mixture of stacked moves found at the position's own."""
        problem, batch = self.term.problem, self.batch
        spaces = self.game.spaces(batch, problem.parameters(self.weights))[0]
        parameters = problem.parameters(weights)

        def mixture(name: str) -> Scalar:
            costs = jax.lax.map(
                lambda u: _displaced(name, spaces[name], u, parameters), moves[name]
            )
            return shares[name] @ costs

        return self.mixed(batch.value(parameters), {name: mixture(name) for name in moves})


def _displaced(name: str, space: AbstractSpace, u: Any, parameters: Any) -> Scalar:
    batch = space.batch
    if name == "weights":
        return batch.value(add(parameters, u))
    moves = space.moves_at(u, parameters)
    return batch.gradients(batch.lift(parameters, True), moves, in_point=False)[0]


@eqx.filter_jit
def _errors(term: GCLTerm) -> Array:
    return jnp.nan_to_num(term.quadrature_error(term.problem.initial), nan=0)


def survey(
    position: Position, weights: Vector, key: PRNGKeyArray, pairs: int = PAIRS, steps: int = STEPS
) -> Survey:
    """Climb from the played reply, and from `pairs` random moves and their opposites."""
    found = jax.device_get(_survey(position, weights, key, pairs, steps))
    # NaN would pass every comparison that raises an objection.
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found)):
        raise SolveError("The cost is not finite within the radii. Lower them, or scale the data.")
    return found


@eqx.filter_jit
def _survey(
    position: Position, weights: Vector, key: PRNGKeyArray, pairs: int, steps: int
) -> Survey:
    game = position.game
    spaces, lower = game.spaces(position.batch, position.term.problem.parameters(weights))
    cost, base, played = game.reply(spaces)

    def search(name: str, space: AbstractSpace) -> Replies:
        zero, unflatten = ravel_pytree(space.zero())
        noise = jax.random.normal(stream(key, name), (pairs, len(zero)), zero.dtype)

        def on_sphere(direction: Array) -> Any:
            u = space.measured(unflatten(direction))[0]
            return space.resized(u, game.radius[name], grow=True)

        def from_start(u: Any) -> Replies:
            first, u, value, halfway = _climb(space, u, game.radius[name], game.smoothing, steps)
            return Replies(first, u, value, halfway, ravel_pytree(lower(space.leader(u)[1]))[0])

        # Opposite moves often tie, and a kink in the leader's problem needs both.
        starts = jax.vmap(on_sphere)(jnp.concatenate([noise, -noise]))
        starts = jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), played[name], starts)
        found = jax.lax.map(from_start, starts)
        return found._replace(played=found.played[0])

    replies = {name: search(name, space) for name, space in spaces.items()}
    return Survey(cost, ravel_pytree(lower(base))[0], replies)


def best_moves(found: Survey) -> dict[str, Any]:
    """The best reply of each kind, as a stack of one."""
    return {name: take(r.moves, r.values.argmax()[None]) for name, r in found.replies.items()}


def _climb(space: AbstractSpace, u: Any, radius: Scalar, smoothing: Scalar, steps: int) -> tuple:
    """Projected ascent whose step doubles while it gains, so that it needs no tuning."""

    def step(state: tuple) -> tuple:
        index, size, halfway, here = state
        trial = add(here[0], space.direction(here[2], smoothing), size * radius)
        trial = space.resized(trial, radius)
        there = trial, *space.gradient(trial)
        gains = there[1] > here[1]
        here = jax.tree.map(lambda a, b: jnp.where(gains, a, b), there, here)
        size = jnp.where(gains, jnp.minimum(2 * size, _SIZES[1]), size / 8)
        return index + 1, size, jnp.where(2 * index < steps, here[1], halfway), here

    first, gradient = space.gradient(u)
    start = 0, jnp.ones_like(first), first, (u, first, gradient)
    *_, halfway, (u, value, _) = jax.lax.while_loop(
        lambda state: (state[0] < steps) & (state[1] > _SIZES[0]), step, start
    )
    return first, u, value, halfway
