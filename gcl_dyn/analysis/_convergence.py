"""How the game's residuals decay with the follower's steps and with the leader's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray
from jaxtyping import Array, PRNGKeyArray

from .._arrays import Scalar, cast, squared_norm, stream, to_device
from .._errors import InputError, SolveError, count, flag, increasing
from ..costs import Cost, Vector, minibatches
from ..dynamics import PRECISION, Stackelberg
from ..models import Model
from ..policies import Game
from ..processes import AbstractProcess
from ._certificate import combination
from ._position import Position, survey

_TIES = 1e-3


def ascent_convergence(
    process: AbstractProcess,
    model: Model,
    cost: Cost,
    game: Game,
    t: float | None = None,
    *,
    steps: Sequence[int] = (1, 2, 4, 8, 16, 32),
    batch_size: int | None = None,
    repeats: int = 8,
    key: PRNGKeyArray | None = None,
) -> xarray.Dataset:
    """The follower's `gap` to its best replies, as a share of their gain, for each `ascent_steps`.

    With `batch_size` it replies to one minibatch, as under `Stackelberg`, and is judged on the
    whole cost. Anything random is averaged over `repeats`. Each count of steps compiles once.
    """
    counts, key = _counts(steps), jax.random.key(0) if key is None else key
    size = None if batch_size is None else count("batch_size", batch_size)
    with jax.default_matmul_precision(PRECISION):
        position = Position.of(process, model, cost, game, t)
        found = survey(position, position.weights, key)
        keys = _repeated(key, repeats, random=size is not None or game.key is not None)
        played = [_played(position, replace(game, ascent_steps=n), size, keys) for n in counts]
    mixed = jax.device_get(position).mixed
    values = {name: np.array([row[name] for row in played]) for name in found.replies}
    best = {name: max(found.replies[name].values.max(), values[name].max()) for name in values}
    best = mixed(found.cost, best)
    rounding = 64 * np.finfo(found.cost.dtype).eps * abs(best)
    if not best - found.cost > rounding:
        raise InputError("The follower has nothing to gain; give the game a radius and a beta.")
    gaps, gain = best - mixed(found.cost, values), best - found.cost
    return _study("ascent", counts, size, gap=(gaps.mean(1) / gain, rounding / gain))


def descent_convergence(
    process: AbstractProcess,
    model: Model,
    cost: Cost,
    game: Game,
    solver: Stackelberg,
    t: float | None = None,
    *,
    steps: Sequence[int] = (8, 32, 128, 512, 2048),
    scaled: bool | None = None,
    repeats: int = 8,
) -> xarray.Dataset:
    """The leader's residuals after each number of `descent_steps`, from the model's weights.

    - `mean_squared_gradient`: of H on the whole cost at the played replies, averaged over the run.
    - `residual`: the certificate's, at the end of the run.

    `scaled` divides the learning rate by the root of the count, as is the default with minibatches.
    Theory then bounds the mean squared gradient by a multiple of `count ** -0.5`.
    """
    counts = _counts(steps)
    if not isinstance(solver, Stackelberg):
        raise InputError(f"solver must be a gcl_dyn.Stackelberg; got {type(solver).__name__}.")
    stochastic = solver.batch_size is not None or solver.augment is not None
    scaled = stochastic if scaled is None else flag("scaled", scaled)
    if scaled and solver.learning_rate is None:
        raise InputError("To scale its steps, give Stackelberg a learning_rate and a name.")
    squares, residuals = [], []
    with jax.default_matmul_precision(PRECISION):
        position = Position.of(process, model, cost, game, t)
        keys = _repeated(solver.key, repeats, random=stochastic or game.key is not None)
        for n in counts:
            rate = float(solver.learning_rate or 0) / np.sqrt(n) if scaled else solver.learning_rate
            single = replace(solver, descent_steps=1, learning_rate=rate, reset=False)
            ends, square = jax.device_get(_descend(position, single, to_device(np.int32(n)), keys))
            if not np.isfinite(square):
                raise SolveError(f"The leader diverged within {n} steps. Lower the learning rate.")
            found = [(w, survey(position, w, solver.key)) for w in ends]
            residuals.append(np.mean([combination(position, *f, _TIES).residual for f in found]))
            squares.append(square)
    # A search that compares values finds a reply to about the root of the rounding.
    floor = np.sqrt(np.finfo(position.weights.dtype).eps) * np.sqrt(max(squares))
    series = dict(
        mean_squared_gradient=(np.array(squares), 0), residual=(np.array(residuals), floor)
    )
    return _study("descent", counts, solver.batch_size, **series)


def fitted_order(work: np.ndarray, errors: np.ndarray, floor: Any = 0) -> float:
    """p in `error = C * work ** -p`, by least squares over the errors above the floor."""
    clear = errors > floor
    if len(np.unique(work[clear])) < 2:
        return np.nan
    return float(-np.polyfit(np.log(work[clear]), np.log(errors[clear]), 1)[0])


def _study(player: str, counts: list[int], size: int | None, **series: tuple) -> xarray.Dataset:
    variables = {
        name: ("steps", values, dict(order=fitted_order(np.array(counts), values, low), floor=low))
        for name, (values, low) in series.items()
    }
    return xarray.Dataset(variables, dict(steps=counts), dict(player=player, batch_size=size or 0))


def _counts(steps: Any) -> list[int]:
    increasing("steps", steps, 2)
    return [count("steps", n) for n in steps]


def _repeated(key: PRNGKeyArray, repeats: int, *, random: bool) -> PRNGKeyArray:
    repeats = count("repeats", repeats)
    return jax.random.split(key, repeats if random else 1)


@eqx.filter_jit
def _played(position: Position, game: Game, size: int | None, keys: Array) -> dict[str, Array]:
    """The whole of each displaced J, at the replies that `game` makes."""
    problem, batch = position.term.problem, position.batch
    game = cast(game, problem.dtype)
    parameters = problem.parameters(position.weights)
    spaces = game.spaces(batch, parameters)[0]

    def play(key: PRNGKeyArray) -> dict[str, Scalar]:
        drawn = batch if size is None else minibatches(batch, problem.model, size, None, key)(key)
        replies = game.reply(game.spaces(drawn, parameters)[0], stream(key, "follower"))[2]
        return {name: space.gradient(replies[name])[0] for name, space in spaces.items()}

    return jax.lax.map(play, keys)


@eqx.filter_jit
def _descend(
    position: Position, solver: Stackelberg, steps: Array, keys: Array
) -> tuple[Array, Scalar]:
    """Take the solver's single step many times over, so that every count shares a compilation."""
    term, t, batch = position.term, position.t, position.batch
    context = term.problem.context(position.piece)

    def run(key: PRNGKeyArray) -> tuple[Vector, Scalar]:
        def step(index: Array, state: tuple) -> tuple:
            y, carry, total = state
            parameters, follower = (
                term.problem.parameters(y.weights),
                jax.random.fold_in(key, index),
            )
            total = total + squared_norm(term.policy.gradient(batch, parameters, follower)[1])
            after, _, _, carry, _ = solver.step(term, t, t, y, context, carry, False)
            return y._replace(weights=after.weights), carry, total

        y = term.initial_state()
        carry = solver.init(term, t, t, y, context)._replace(key=stream(key, "minibatches"))
        y, _, total = jax.lax.fori_loop(0, steps, step, (y, carry, jnp.zeros_like(y.spent)))
        return y.weights, total / steps

    ends, squares = jax.lax.map(run, keys)
    return ends, squares.mean()
