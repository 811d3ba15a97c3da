"""What `solve` returns."""

import math
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from .. import metrics
from .._arrays import traced
from .._errors import InputError, choice
from ..costs import Memory
from ..models import Model
from ..policies import AbstractPolicy, Optimal
from ._course import Course, run
from ._integrator import PRECISION, Outcome
from ._observe import score_tasks
from ._recipe import Recipe
from ._trajectory import AbstractTrajectory

if TYPE_CHECKING:
    import xarray

Series = Float[Array, " t"]
SERIES = "value", "cost", "generalisation", "forgetting", "loss", "weights"
MOST_TASKS = 64  # in a performance matrix that nobody asked for: it takes a pass for each entry
_LAST_AXES = dict(weights="parameter", x="feature", y="output", edge_x="edge_feature")


class Solution(eqx.Module):
    """A solve at its save times `t`. Under the Stackelberg solver, each shows the moment before.

    - `value`: L, the cost to go.
    - `cost`: J, which is `generalisation + forgetting` plus the ridge.
    - `loss`: the current task's training loss.
    - `weights`: the flat weights. `model(t)` puts them in the model.
    - `scores`: the `metric` on today's graph, for each split that exists.
    - `terms`: those of the GCL ODE, if they were asked for.
    """

    t: Float[np.ndarray, " t"]
    value: Series
    cost: Series
    generalisation: Series
    forgetting: Series
    loss: Series
    weights: Float[Array, "t parameters"]
    scores: dict[str, Series]
    terms: dict[str, Series]
    outcome: Outcome
    recipe: Recipe
    course: Course
    notes: tuple[str, ...] = eqx.field(static=True, default=())

    @property
    def successful(self) -> Array:
        return self.outcome.status == 0

    @property
    def converged(self) -> Any:
        """Whether the Optimal policy's optimiser converged; `None` for any other policy."""
        return None if self.course.optimum is None else self.course.optimum.converged

    @property
    def steps(self) -> int:
        return int(np.sum(np.asarray(self.course.record.steps)))

    @property
    def memory(self) -> Memory | None:
        """The replay memory at the end; `nbytes` is its size."""
        return self.course.learner and self.course.learner.memory

    @property
    def metric(self) -> str:
        return metrics.METRICS[self.recipe.metric].label

    @property
    def name(self) -> str:
        """Whose value this is."""
        policy, best = self.recipe.policy, self.course.optimum
        if best is not None:
            exact = best.convex and not traced(best.converged) and np.all(best.converged)
            return "Optimal" if exact else "Optimal (upper bound)"
        if not isinstance(policy, AbstractPolicy):
            return "Given trajectory"
        return type(policy).__name__ + " (Stackelberg)" * self.recipe.integrator.discrete

    @property
    def trajectory(self) -> AbstractTrajectory:
        """The weights at any time. What was not solved with `dense` may be solved again."""
        return self.dense_course().trajectory  # pyright: ignore[reportReturnType]

    def dense_course(self) -> Course:
        if self.course.trajectory is not None:
            return self.course
        if traced(self.course.record.steps):
            raise InputError("Under a JAX transformation, the trajectory needs solve(dense=True).")
        steps = 2 ** math.ceil(
            math.log2(max(64, 1.25 * np.max(np.asarray(self.course.record.steps))))
        )
        with jax.default_matmul_precision(PRECISION):
            course = run(
                self.recipe, self.course.problem.timeline.panels, np.asarray(self.t), steps
            )
        course.outcome.check(self.recipe.process.outline.clock.origin)
        return course

    def model(self, t: float | None = None) -> Model:
        """The model at a saved time, by default the last."""
        times = np.asarray(self.t)
        found = [-1] if t is None else np.flatnonzero(np.isclose(times, t, 1e-7, 1e-12))
        if len(found) == 0:
            raise InputError(f"t = {t:g} was not saved; add it to save_at, or use trajectory(t).")
        return self.course.problem.model_with(self.weights[found[0]])

    def performance(
        self, split: str = "test", metric: str | None = None
    ) -> Float[Any, "tasks tasks"]:
        """Entry (i, j) is the score on task j after task i. The tasks are the path's pieces."""
        return self._matrices(metric)[choice("split", split, self.scores)][1:]

    def final_performance(
        self, split: str = "test", metric: str | None = None
    ) -> Float[Any, " tasks"]:
        """The last row of `performance`, for one pass a task."""
        tasks = np.arange(self.recipe.process.pieces)
        return self._scores(tasks[-1:], tasks[None], metric)[choice("split", split, self.scores)][0]

    def forecast(self, split: str | None = None, metric: str | None = None) -> Float[Any, " tasks"]:
        """The score on each task just before learning it, by default on test data if there are any.

        The training split is a fair test only if each task brings new labels, as links do.
        """
        split = split or ("test" if "test" in self.scores else "train")
        if not self.forecasts:
            raise InputError("A forecast needs a path that holds, and a policy that learns.")
        tasks = np.arange(self.recipe.process.pieces)
        found = self._scores(tasks - 1, tasks[:, None], metric)
        return found[choice("split", split, self.scores)][:, 0]

    def performances(self) -> dict[str, tuple[tuple[str, ...], Any]]:
        """The performance matrices and the untrained scores, each with the names of its axes."""
        matrices = self._matrices()
        found = {
            f"{split}_performance".removeprefix("test_"): (("after_task", "task"), matrix[1:])
            for split, matrix in matrices.items()
            if split != "train"
        }
        return found | dict(untrained_performance=(("task",), matrices["test"][0]))

    def _matrices(self, metric: str | None = None) -> dict[str, Any]:
        """The first row is for the initial weights."""
        tasks = np.arange(self.recipe.process.pieces)
        return self._scores(np.append(-1, tasks), np.tile(tasks, (len(tasks) + 1, 1)), metric)

    def _scores(self, learnt: np.ndarray, tasks: np.ndarray, metric: str | None) -> dict[str, Any]:
        """Each row scores the weights after the piece `learnt`, or for -1 the first, on `tasks`."""
        metric = metrics.chosen(
            metric or self.recipe.metric, self.recipe.process.outline.classes, False
        )
        ends = np.append(np.flatnonzero(np.diff(self.course.schedule.pieces, append=-1)), -1)[
            learnt
        ]
        course = (
            self.course if np.isin(ends, (-1, *self.course.kept)).all() else self.dense_course()
        )
        rows = np.where(ends < 0, -1, np.searchsorted(course.kept, ends))
        rows, after, tasks = (a.astype(np.int32) for a in (rows, np.maximum(learnt, 0), tasks))
        weights, status = course.record.end.weights, self.outcome.status
        with jax.default_matmul_precision(PRECISION):
            found = score_tasks(course.problem, weights, rows, after, tasks, status, metric)
        return found if traced(found) else jax.device_get(found)

    @property
    def forecasts(self) -> bool:
        return self.recipe.process.outline.hold and isinstance(self.recipe.policy, AbstractPolicy)

    @property
    def has_tasks(self) -> bool:
        """Whether this is a sequence of tasks with test data, short enough to report by default."""
        process = self.recipe.process
        return process.outline.hold and "test" in self.scores and process.pieces <= MOST_TASKS

    def to_xarray(self, **more: Any) -> "xarray.Dataset":  # Equinox would evaluate it
        """All series along `t`, in the data's own time, with any `more` that is given by name."""
        import xarray  # slow to import, and a solve does not need it

        process, clock = self.recipe.process, self.recipe.process.outline.clock
        series = {name: getattr(self, name) for name in SERIES} | self.terms | more
        series |= {f"{split}_score": score for split, score in self.scores.items()}
        variables: dict[str, Any] = {
            name: (_axes(name, a), np.asarray(a)) for name, a in series.items()
        }
        variables["breakpoints"] = "breakpoint", clock.origin + process.breakpoints
        if self.has_tasks:
            variables |= self.performances()
        attributes = dict(
            policy=self.name, metric=self.metric, time_unit=clock.unit, side=self.recipe.side
        )
        attributes |= dict(hold=int(process.outline.hold), time_origin=clock.origin)
        if clock.date is not None and clock.seconds is not None:
            attributes |= dict(date=clock.date, seconds_per_unit=clock.seconds)
        if self.memory is not None:
            attributes["memory_bytes"] = self.memory.nbytes
        if self.converged is not None:
            attributes["converged"] = int(self.converged)
        return xarray.Dataset(variables, {"t": clock.origin + np.asarray(self.t)}, attributes)

    def __repr__(self) -> str:
        if traced(self) or np.ndim(self.value) != 1:
            return f"Solution({self.name}, value of shape {np.shape(self.value)})"
        value, cost, scores, outcome = jax.device_get(
            (self.value, self.cost, self.scores, self.outcome)
        )
        solver, first, last = type(self.recipe.integrator.solver).__name__, self.t[0], self.t[-1]
        rows = {"policy": self.name, "solver": f"{solver}, {self.steps} steps"}
        if outcome.status != 0:
            rows["FAILED"] = outcome.message(self.recipe.process.outline.clock.origin)
        rows[f"L{'*' * isinstance(self.recipe.policy, Optimal)}({first:g})"] = f"{value[0]:.6g}"
        rows["J"] = f"{cost[0]:.4g} at t = {first:g}, {cost[-1]:.4g} at t = {last:g}"
        split = "test" if "test" in scores else "train"
        rows[f"last {split} {self.metric}"] = f"{scores[split][-1]:.4g}"
        if self.has_tasks and outcome.status == 0:
            matrix = self.performance()
            rows["average performance"] = f"{metrics.average_performance(matrix):.4g}"
            rows["average forgetting"] = f"{metrics.average_forgetting(matrix):.4g}"
        if self.memory is not None:
            rows["replay memory"] = f"{self.memory.nbytes:,} bytes"
        if self.converged is not None:
            rows["converged"] = "yes" if self.converged else "no"
        width = max(map(len, rows))
        lines = [f"{name:<{width}}  {text}" for name, text in rows.items()]
        return "\n  ".join([f"Solution at {len(self.t)} times", *lines, *self.notes])


def _axes(name: str, array: Any) -> tuple[str, ...]:
    field = name.removeprefix("costate_")
    if field == "weights":
        return "t", _LAST_AXES[field]
    per = "edge" if field in ("phi", "edge_x") or field.endswith("_edges") else "vertex"
    return ("t", per, _LAST_AXES.get(field, "component"))[: np.ndim(array)]
