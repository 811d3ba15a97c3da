"""Series of solves: error against work, and generalisation against forgetting."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import diffrax
import jax.numpy as jnp
import numpy as np
import xarray

from .._errors import InputError, count, increasing, number
from ..costs import Cost, subdivide
from ..dynamics import Stackelberg, solve
from ..models import Model
from ..policies import AbstractPolicy, Game
from ..processes import AbstractProcess
from ._convergence import fitted_order

_MARGIN = 100  # how much tighter the reference is than anything measured against it
_CELLS = 128  # of the midpoint rule for means over time


def work_precision(
    process: AbstractProcess,
    model: Model,
    cost: Cost | None = None,
    policy: AbstractPolicy | None = None,
    solvers: Mapping[str, diffrax.AbstractSolver] | None = None,
    *,
    tolerances: Sequence[float] | None = None,
    repeats: int = 3,
    **options: Any,
) -> xarray.Dataset:
    """The relative `error` of L(t0), the `steps` and the `seconds`, along (solver, tolerance).

    An adaptive solver gets each tolerance as `rtol`; any other takes `tolerance ** -0.5` equal
    steps a piece. The reference is Tsit5, a hundred times tighter than the tightest. `seconds` is
    the least of `repeats`, without compiling, and `order` the fitted power of the steps. A solve
    that fails is NaN. `options` go to `solve`.
    """
    if solvers is None:
        solvers = dict(Heun=diffrax.Heun(), Bosh3=diffrax.Bosh3(), Tsit5=diffrax.Tsit5())
    if not isinstance(solvers, Mapping) or not solvers:
        raise InputError(f"solvers must be a dictionary from names to solvers; got {solvers!r}.")
    for name in (name for name, solver in solvers.items() if isinstance(solver, Stackelberg)):
        raise InputError(f"{name} plays the discrete game, not the flow; see descent_convergence.")
    for name in {"rtol", "atol", "steps", "save_at", "throw"} & set(options):
        raise InputError(f"work_precision sets {name} itself; drop it.")
    least = _MARGIN * 8 * float(np.finfo(jnp.result_type(float)).eps)
    if tolerances is None:
        tolerances = [10.0**-k for k in range(2, 8) if 10.0**-k >= least]
    rtols = sorted({number("tolerances", rtol, least, 1) for rtol in tolerances}, reverse=True)
    if len(rtols) < 2:
        raise InputError(f"tolerances must have at least 2 values; got {tolerances!r}.")
    repeats = count("repeats", repeats)

    run = partial(solve, process, model, cost, policy, save_at=2, **options)
    reference = run(rtol=rtols[-1] / _MARGIN, atol=rtols[-1] / _MARGIN**2)
    # One quadrature for all: each solver then compiles once, and the error is the solver's alone.
    run = partial(run, quadrature=reference.course.problem.timeline.panels, throw=False)
    exact = float(reference.value[0])

    def measure(solver: diffrax.AbstractSolver, rtol: float) -> tuple[float, float, float]:
        steps = None if isinstance(solver, diffrax.AbstractAdaptiveSolver) else round(rtol**-0.5)
        once = partial(run, solver, rtol=rtol, atol=rtol / 100, steps=steps)
        solution, seconds = once(), np.inf
        if not solution.successful:
            return np.nan, np.nan, np.nan
        for _ in range(repeats):
            start = time.perf_counter()
            once().value.block_until_ready()
            seconds = min(seconds, time.perf_counter() - start)
        return abs(float(solution.value[0]) / exact - 1), solution.steps, seconds

    table = np.array([[measure(solver, rtol) for rtol in rtols] for solver in solvers.values()])
    names = "error", "steps", "seconds"
    variables: dict[str, Any] = {
        name: (("solver", "tolerance"), table[..., i]) for i, name in enumerate(names)
    }
    orders = [fitted_order(row[:, 1], row[:, 0], rtols[-1] / _MARGIN) for row in table]
    coordinates = dict(solver=list(solvers), tolerance=rtols)
    return xarray.Dataset(
        variables | dict(order=("solver", orders)), coordinates, dict(value=exact)
    )


def balance(
    process: AbstractProcess,
    model: Model,
    cost: Cost,
    game: Game,
    solver: diffrax.AbstractSolver | None = None,
    *,
    strengths: Sequence[float] = (0.0, 0.5, 1.0, 2.0, 4.0),
    currents: Sequence[float] | None = None,
    evaluation: Cost | None = None,
    **options: Any,
) -> xarray.Dataset:
    """Generalisation against forgetting, along (current, strength), with one compilation.

    A strength multiplies the game's radii, so 0 is Descent. `currents` replace the `current` of the
    cost that the policy descends. All runs are judged by `evaluation`, by default `cost`:

    - `generalisation`: today's training loss, and `forgetting`: the remembered loss. Both are
      means over time, by the midpoint rule, as is the score of each split.
    - `value`: L(t0).
    """
    if not isinstance(game, Game) or not isinstance(cost, Cost):
        raise InputError("balance takes a process, a model, a Cost and a Game, in this order.")
    evaluation = cost if evaluation is None else evaluation
    if getattr(evaluation, "memory", None) == "none":
        raise InputError("memory='none' cannot see forgetting; give an evaluation that remembers.")
    for name in {"save_at", "throw"} & set(options):
        raise InputError(f"balance sets {name} itself; drop it.")
    factors = [number("strengths", s) for s in increasing("strengths", strengths)]
    weights = increasing("currents", [float(cost.current)] if currents is None else currents)
    cuts = subdivide(process.breakpoints, math.ceil(_CELLS / process.pieces))
    times, lengths = np.append(cuts[0], (cuts[:-1] + cuts[1:]) / 2), np.diff(cuts)
    options |= dict(evaluation=evaluation, save_at=times)

    def measure(current: float, strength: float) -> xarray.Dataset:
        radius = {name: strength * float(size) for name, size in game.radius.items()}
        learner = replace(cost, current=float(current)), replace(game, radius=radius)
        solution = solve(process, model, *learner, solver, **options)
        series = dict(generalisation=solution.loss, forgetting=solution.forgetting)
        series |= {f"{split}_score": score for split, score in solution.scores.items()}
        middle = np.isin(solution.t, times[1:])
        # A score is NaN where its split has no labels, and then has no share in the mean.
        cells = xarray.Dataset({name: ("t", np.asarray(a)[middle]) for name, a in series.items()})
        means = cells.weighted(xarray.DataArray(lengths, dims="t")).mean()
        return means.assign(value=float(solution.value[0])).assign_attrs(metric=solution.metric)

    grid = [[measure(current, strength) for strength in factors] for current in weights]
    table: Any = xarray.combine_nested(grid, ["current", "strength"], combine_attrs="override")
    return table.assign_coords(current=weights, strength=factors).transpose("current", "strength")
