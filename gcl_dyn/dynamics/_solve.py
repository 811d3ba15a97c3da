"""The front door."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import traced, transformed
from .._errors import InputError, flag
from ..costs import AbstractPenalty, AbstractReplay, Cost, Problem, Quadrature
from ..graphs import FIELDS, SparseMatrix
from ..models import Model
from ..policies import AbstractPolicy, Descent, Optimal
from ..processes import AbstractProcess
from ._answerable import why_no_terms
from ._course import Course, run
from ._integrator import PRECISION, Integrator, Outcome, Status
from ._loop import Watch
from ._measure import Measured, measure
from ._recipe import Recipe
from ._refine import anticipate, first_quadrature, refine
from ._schedule import Schedule
from ._solution import SERIES, Solution
from ._terms import backward_pass
from ._trajectory import AbstractTrajectory

_DENSE_NUMBERS = 2**25  # what dense output may hold at first; it grows if the steps need more
_REFINEMENTS = 4
_TIGHT = 1e-6  # below this tolerance the first quadrature is seldom enough


def solve(
    process: AbstractProcess,
    model: Model,
    cost: Cost | None = None,
    policy: AbstractPolicy | Optimal | AbstractTrajectory | None = None,
    solver: diffrax.AbstractSolver | None = None,
    *,
    evaluation: Cost | None = None,
    replay: AbstractReplay | None = None,
    penalty: AbstractPenalty | None = None,
    save_at: Any = None,
    terms: bool | str = False,
    metric: str | None = None,
    rtol: float = 1e-4,
    atol: float = 1e-6,
    steps: int | None = None,
    max_steps: int = 4096,
    quadrature: Quadrature | None = None,
    dense: bool = False,
    adjoint: diffrax.AbstractAdjoint | None = None,
    progress: bool = False,
    checkpoint: str | PathLike[str] | None = None,
    throw: bool = True,
) -> Solution:
    """Learn along a process, and measure the value function of doing so.

    - `cost`: what the policy descends; `Cost()` by default.
    - `policy`: `Descent()` by default, `Game`, `Optimal`, or a trajectory to follow.
    - `solver`: `diffrax.Tsit5()` by default, another Diffrax solver, or `Stackelberg`.
    - `evaluation`: the cost that L integrates; by default `cost`, on the true past.
    - `replay`: a memory for the policy to use instead of the true past.
    - `penalty`: a baseline such as `EWC`, added to what the policy descends but never to L.
    - `save_at`: times, or how many. By default 101 and the breakpoints, or each discrete step.
    - `terms`: also compute the terms of the GCL ODE, and save at every jump. `"auto"` leaves them
      out, with a note, where they do not exist.
    - `metric`: the score, a name in `metrics.METRICS`. By default accuracy for classes, `"mrr"` for
      links, and otherwise `"mse"`.
    - `rtol`, `atol`: for the solver and for the quadrature of the past.
    - `steps`: take this many equal steps on each piece, rather than adapt.
    - `max_steps`: the most adaptive steps on one piece.
    - `quadrature`: where to start from. It is refined to the tolerance, except under a JAX
      transformation, where one that is too coarse is a failure.
    - `dense`: keep a flow's whole trajectory. `adjoint`: how to differentiate the solve.
    - `checkpoint`: a folder to save to as the solve goes, and to resume from.
    - `throw`: raise on failure. Otherwise every series is NaN, and `successful` is false.
    """
    cost = Cost() if cost is None else cost
    policy = Descent() if policy is None else policy
    integrator = Integrator.of(solver, rtol, atol, max_steps, steps is not None, adjoint)
    learner = dict(model=model, cost=cost, policy=policy, replay=replay, penalty=penalty)
    options = dict(evaluation=evaluation, integrator=integrator)
    recipe = Recipe.of(process, steps=steps, metric=metric, **learner, **options)
    if checkpoint is not None and not isinstance(policy, AbstractPolicy):
        raise InputError(f"{type(policy).__name__} has no learner to save; drop checkpoint.")
    tight = quadrature is None and rtol < _TIGHT and not process.outline.hold
    quadrature = first_quadrature(process, rtol) if quadrature is None else quadrature
    wanted, notes = terms == "auto" or flag("terms", terms), ()

    with jax.default_matmul_precision(PRECISION):
        judge = cost if evaluation is None else evaluation
        problem = Problem.of(process, model, (judge,), quadrature) if wanted or tight else None
        if problem is not None and tight and not traced(problem):
            quadrature = anticipate(problem, judge, integrator)
        if problem is not None and wanted:
            reason = why_no_terms(problem, judge, recipe)
            _refuse(reason if terms != "auto" else None)
            wanted, notes = reason is None, (f"The terms were left out: {reason}.",) * bool(reason)
        saves = _save_times(recipe, save_at, wanted)
        dense = flag("dense", dense) or wanted or isinstance(policy, Optimal)
        watch = Watch(progress, None if checkpoint is None else Path(checkpoint))
        solution = replace(fulfil(recipe, quadrature, saves, dense=dense, watch=watch), notes=notes)
        if wanted and (traced(solution.outcome) or int(solution.outcome.status) == 0):
            solution = _with_terms(solution, required=terms != "auto")
    return checked(solution) if throw else solution


def fulfil(
    recipe: Recipe,
    quadrature: Quadrature,
    saves: np.ndarray,
    *,
    dense: bool,
    watch: Watch | None = None,
) -> Solution:
    """Solve, and solve again while the dense output is too short or the quadrature too coarse."""
    integrator, refinements = recipe.integrator, 0
    capacity = _first_capacity(recipe) if dense else None
    best = None
    while True:
        course = run(recipe, quadrature, saves, capacity, watch, best)
        measured = measure(recipe, course, saves)
        if traced(measured) or (status := int(measured.outcome.status)) == Status.SUCCESS:
            break
        finer = _finer(recipe, course, measured) if refinements < _REFINEMENTS else quadrature
        if len(finer.starts) > len(quadrature.starts):
            quadrature, refinements = finer, refinements + 1
            # An optimiser that did not converge gave a bound, and needs only to be measured better.
            best = None if course.optimum is None or course.optimum.converged else course.optimum
        elif status == Status.OUT_OF_STEPS and capacity and capacity < integrator.max_steps:
            capacity = min(8 * capacity, integrator.max_steps)
        else:
            break
    return Solution(
        saves, **measured.series, terms={}, outcome=measured.outcome, recipe=recipe, course=course
    )


def checked(solution: Solution) -> Solution:
    if not traced(solution.outcome):
        solution.outcome.check(solution.recipe.process.outline.clock.origin)
        return solution
    message = "The solve failed. Run it outside jit, or with throw=False, to see when and why."
    series = {name: getattr(solution, name) for name in (*SERIES, "scores", "terms")}
    return replace(solution, **eqx.error_if(series, ~solution.successful, message))


def costates(solution: Solution) -> dict[str, np.ndarray]:
    """The costates themselves, and which vertices and edges make up each term, at the save times.

    `costate_<field>` is dL/d(field) for `weights` and for each field of a frame (sparse features
    aside). `local_term_<source>` and `local_jump_<source>` split a term over the vertices or, for
    `edges`, over the edges. The terms' totals are included.
    """
    course, process = solution.dense_course(), solution.recipe.process
    _refuse(why_no_terms(course.problem, course.cost, solution.recipe))
    x = eqx.filter_eval_shape(process.frame, np.int32(0), np.asarray(process.t0)).x
    fields = tuple(name for name in FIELDS if name != "x" or not isinstance(x, SparseMatrix))
    with jax.default_matmul_precision(PRECISION):
        series, outcome = backward_pass(
            solution.recipe, course, np.asarray(solution.t), solution.cost, fields
        )
    solution.outcome.then(outcome).check(process.outline.clock.origin)
    return jax.device_get(series)


def _with_terms(solution: Solution, required: bool) -> Solution:
    try:
        backward = backward_pass(solution.recipe, solution.course, solution.t, solution.cost)
    except InputError as error:  # they would not fit in memory
        if required:
            raise
        return replace(solution, notes=(f"The terms were left out. {error}",))
    series, outcome = _spoil(solution.outcome, *backward)
    return replace(solution, terms=series, outcome=outcome)


@jax.jit
def _spoil(forward: Outcome, series: dict, backward: Outcome) -> tuple[dict, Outcome]:
    finite = jnp.isfinite(jnp.stack(list(series.values()))).all()
    outcome = forward.then(backward).then(Outcome.of(~finite, Status.NOT_FINITE, backward.time))
    return jax.tree.map(lambda a: jnp.where(outcome.status == 0, a, jnp.nan), series), outcome


def _refuse(reason: str | None) -> None:
    if reason is not None:
        raise InputError(f"There are no terms here: {reason}.")


def _save_times(recipe: Recipe, save_at: Any, terms: bool) -> np.ndarray:
    schedule, process = recipe.schedule, recipe.process
    if isinstance(recipe.policy, AbstractTrajectory):
        schedule = Schedule.of(process, recipe.policy.cuts)
    if save_at is None and recipe.side == "left":
        return schedule.times
    times = schedule.save_times(101 if save_at is None else save_at, process.outline.clock.origin)
    if terms and recipe.side == "left":
        return np.union1d(times, schedule.times[:-1])
    if terms and isinstance(recipe.policy, AbstractTrajectory) and not recipe.policy.continuous:
        times = np.union1d(times, schedule.times[1:-1])
    if save_at is None:
        return np.union1d(times, process.breakpoints)
    return np.union1d(times, process.jumps) if terms else times


def _first_capacity(recipe: Recipe) -> int:
    """Dense output is allocated for every step that may come, about eight states a step."""
    if transformed():  # there will be no second try
        return recipe.integrator.max_steps
    size = sum(
        leaf.size for leaf in jax.tree.leaves(eqx.filter(recipe.model, eqx.is_inexact_array))
    )
    fitting = _DENSE_NUMBERS // (8 * max(size, 1) * len(recipe.schedule))
    return min(int(np.clip(fitting, 32, 512)), recipe.integrator.max_steps)


def _finer(recipe: Recipe, course: Course, measured: Measured) -> Quadrature:
    excess, probes = np.asarray(measured.excess), np.asarray(measured.probes)
    coarse = {int(piece): probes[piece] for piece in np.flatnonzero(excess > 0.5)}
    return refine(course.problem, course.cost, recipe.integrator, coarse)
