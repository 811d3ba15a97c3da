"""The Stackelberg game between the weights and a follower that stands in for the next task."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
from jax.flatten_util import ravel_pytree
from jaxtyping import PRNGKeyArray

from .._arrays import Scalar, add, checked_key, hyperparameter, stream
from .._errors import InputError, choice, count
from ..costs import Batch, Parameters
from ._base import AbstractPolicy, optional
from ._moves import AbstractSpace, Displacement, EdgeSpace, FeatureSpace, WeightSpace

MOVES = ("features", "edges", "weights")
_RADII = dict(features=0.1, edges=0.2, weights=0.02)


class Game(AbstractPolicy):
    """Descent on `H = (J + Σ beta_i J(moved by u_i)) / (1 + Σ beta_i)`, at the follower's reply u.

    Each of the `moves` takes `ascent_steps` normalised steps up its own J, within its `radius`.

    - `radius`, `beta`: a number for all moves, or a dictionary by move.
    - `norm`: `"euclidean"` measures each move as a whole. `"relative"` moves each vertex by a
      fraction of its feature norm, each edge by a log-factor, and the weights by a fraction of
      their norm.
    - `smoothing`: gradients below this size move the follower less than a full step. A small
      value makes a flow stiff near a minimum.
    - `step_size`: the length of a step, in radii; by default `1 / ascent_steps`, which never
      leaves the ball. A longer step is projected back. With a `key` as well, for a random start,
      the follower converges to a best reply. That is slower on wide features, since the
      move then has their full size.
    - `edge_move`: `"scale"` multiplies weights by `exp(u)`. `"add"` gives `max(phi + u, 0)`, which
      can create a candidate edge; it is for the discrete solver only.
    """

    rate: Scalar
    bound: Scalar | None
    radius: dict[str, Scalar]
    beta: dict[str, Scalar]
    smoothing: Scalar
    step_size: Scalar | None
    key: PRNGKeyArray | None
    moves: tuple[str, ...] = eqx.field(static=True)
    ascent_steps: int = eqx.field(static=True)
    norm: str = eqx.field(static=True)
    edge_move: str = eqx.field(static=True)

    def __init__(
        self,
        rate: Any = 1.0,
        *,
        radius: Any = None,
        beta: Any = 1.0,
        moves: Sequence[str] = MOVES,
        ascent_steps: int = 1,
        norm: str = "relative",
        smoothing: Any = 0.1,
        step_size: Any = None,
        edge_move: str = "scale",
        bound: Any = None,
        key: PRNGKeyArray | None = None,
    ) -> None:
        if not isinstance(moves, list | tuple) or not moves:
            raise InputError(f"moves must be a list with some of {MOVES}; got {moves!r}.")
        chosen = {choice("moves", name, MOVES) for name in moves}
        self.moves = tuple(name for name in MOVES if name in chosen)
        self.rate = hyperparameter("rate", rate)
        self.bound = optional("bound", bound)
        self.radius = _by_move("radius", {} if radius is None else radius, _RADII)
        self.beta = _by_move("beta", beta, dict.fromkeys(MOVES, 1.0))
        self.smoothing = hyperparameter("smoothing", smoothing, positive=True)
        self.step_size = optional("step_size", step_size)
        self.key = None if key is None else checked_key(key)
        self.ascent_steps = count("ascent_steps", ascent_steps)
        self.norm = choice("norm", norm, ("relative", "euclidean"))
        self.edge_move = choice("edge_move", edge_move, ("scale", "add"))

    @property
    def smooth(self) -> bool:
        return self.edge_move == "scale" or "edges" not in self.moves

    def gradient(
        self, batch: Batch, parameters: Parameters, step: PRNGKeyArray | None = None
    ) -> tuple[Scalar, Parameters]:
        spaces, lower = self.spaces(batch, parameters)
        value, base, replies = self.reply(spaces, step)
        leader, total = base, 1 + sum(self.beta[name] for name in self.moves)
        # No stop_gradient on the replies: the costates need the field's dependence on them.
        for name, space in spaces.items():
            change = add(space.leader(replies[name])[1], base, -1)
            leader = add(leader, change, self.beta[name] / total)
        return value, lower(leader)[0]

    def spaces(
        self, batch: Batch, parameters: Parameters
    ) -> tuple[dict[str, AbstractSpace], Callable]:
        """Each move's space at these weights, and the map from a point's gradient to theirs."""
        moving, relative = self.moves != ("weights",), self.norm == "relative"
        point, lower = jax.vjp(lambda parameters: batch.lift(parameters, moving), parameters)
        build = dict(
            features=lambda: FeatureSpace(batch, point, relative, self.key is not None),
            edges=lambda: EdgeSpace(batch, point, relative, self.edge_move == "add"),
            weights=lambda: WeightSpace(batch, point, relative, lower),
        )
        return {name: build[name]() for name in self.moves}, lower

    def reply(
        self, spaces: dict[str, AbstractSpace], step: PRNGKeyArray | None = None
    ) -> tuple[Scalar, Any, dict[str, Displacement]]:
        """J and its gradient, and the follower's displacement in each space."""
        # At u = 0, one pass gives the gradient of J and the first step of every move.
        at_rest = [space.moves(space.zero()) for space in spaces.values()]
        at_rest = tuple(moves[0].joined(*moves[1:]) for moves in zip(*at_rest, strict=True))
        first = next(iter(spaces.values()))
        value, base, in_moves = first.batch.gradients(first.point, at_rest, in_moves=True)

        replies = {}
        for name, space in spaces.items():
            if self.key is None:
                u = self._step(name, space, space.zero(), space.read(base, in_moves))
                replies[name] = self._ascend(name, space, u, self.ascent_steps - 1)
            else:
                key = stream(self.key, name)
                key = (
                    key
                    if step is None
                    else jax.random.fold_in(key, jax.random.bits(step, (), "uint32"))
                )
                u = space.resized(_random_like(space, key), self.radius[name], grow=True)
                replies[name] = self._ascend(name, space, u, self.ascent_steps)
        return value, base, replies

    def _ascend(self, name: str, space: AbstractSpace, u: Displacement, steps: int) -> Displacement:
        def step(u: Displacement, _: None) -> tuple[Displacement, None]:
            return self._step(name, space, u, space.gradient(u)[1]), None

        return jax.lax.scan(step, u, length=steps)[0] if steps else u

    def _step(
        self, name: str, space: AbstractSpace, u: Displacement, gradient: Displacement
    ) -> Displacement:
        size = 1 / self.ascent_steps if self.step_size is None else self.step_size
        u = add(u, space.direction(gradient, self.smoothing), size * self.radius[name])
        inside = self.step_size is None and self.key is None
        return u if inside else space.resized(u, self.radius[name])


def _random_like(space: AbstractSpace, key: PRNGKeyArray) -> Displacement:
    flat, unflatten = ravel_pytree(space.zero())
    return space.measured(unflatten(jax.random.normal(key, flat.shape, flat.dtype)))[0]


def _by_move(name: str, given: Any, defaults: dict[str, float]) -> dict[str, Scalar]:
    values = dict(given) if isinstance(given, Mapping) else dict.fromkeys(MOVES, given)
    for move in values:
        choice(f"A key of {name}", move, MOVES)
    return {move: hyperparameter(f"{name}.{move}", v) for move, v in (defaults | values).items()}
