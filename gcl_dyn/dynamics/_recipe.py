"""The arguments of a solve, and the checks that they go together."""

from typing import Any

import equinox as eqx

from .. import metrics
from .._errors import InputError, count
from ..costs import AbstractPenalty, AbstractReplay, Cost, subdivide
from ..models import Model, dropouts
from ..policies import AbstractPolicy, Optimal
from ..processes import AbstractProcess, checked_process
from ._integrator import Integrator
from ._schedule import Schedule
from ._trajectory import AbstractTrajectory, Held


class Recipe(eqx.Module):
    """The checked arguments of a solve."""

    process: AbstractProcess
    model: Model
    cost: Cost
    policy: AbstractPolicy | Optimal | AbstractTrajectory
    evaluation: Cost | None
    replay: AbstractReplay | None
    penalty: AbstractPenalty | None
    integrator: Integrator
    schedule: Schedule = eqx.field(static=True)
    metric: str = eqx.field(static=True)

    @staticmethod
    def of(process: Any, *, steps: int | None, metric: str | None, **parts: Any) -> Recipe:
        """`parts` are the other fields, apart from the schedule."""
        checked_process(process)
        remembers = parts["replay"] is not None or parts["penalty"] is not None
        each = process.outline.steps if parts["integrator"].discrete or remembers else 1
        each = each if steps is None else count("steps", steps)
        schedule = Schedule.of(process, subdivide(process.breakpoints, each))
        if remembers and len(schedule) == 1 and not process.outline.hold:
            raise InputError(
                "A replay memory or a penalty changes between steps, and this path is one step. "
                "Give the process more breakpoints, or give steps."
            )
        ranked = getattr(process.topology.targets, "negatives", 0) > 0
        metric = metrics.chosen(metric, process.outline.classes, ranked)
        recipe = Recipe(process, **parts, schedule=schedule, metric=metric)
        recipe._check()
        return recipe

    def _check(self) -> None:
        policy, replay, penalty = self.policy, self.replay, self.penalty
        if not isinstance(policy, AbstractPolicy | Optimal | AbstractTrajectory):
            raise InputError(
                f"policy must be Descent, Game, Optimal or a Trajectory; got {policy!r}."
            )
        learns = isinstance(policy, AbstractPolicy)
        if not learns and (self.evaluation or replay or penalty or self.integrator.fixed):
            raise InputError(
                f"{type(policy).__name__} gives a whole trajectory, so evaluation, replay, "
                "penalty, steps and the Stackelberg solver do not apply to it."
            )
        if replay is not None and not isinstance(replay, AbstractReplay):
            raise InputError(f"replay must be a memory, such as Reservoir(); got {replay!r}.")
        if penalty is not None and not isinstance(penalty, AbstractPenalty):
            raise InputError(f"penalty must be one such as EWC(); got {penalty!r}.")
        if replay is not None and getattr(self.cost, "memory", None) == "none":
            raise InputError("With memory='none' the cost never replays anything; drop replay.")
        if not self.flows:
            return
        if not getattr(policy, "smooth", True):
            raise InputError("edge_move='add' has no continuous flow; use the Stackelberg solver.")
        if dropouts(self.model):
            raise InputError("dropout is drawn at each descent step; use the Stackelberg solver.")
        if replay is not None and replay.condenses:
            raise InputError(
                f"{type(replay).__name__} condenses a step's last graph before learning it, which "
                "a flow cannot know; use the Stackelberg solver."
            )

    @property
    def side(self) -> str:
        """Which side of a cut a saved time shows."""
        return "left" if self.integrator.discrete or isinstance(self.policy, Held) else "right"

    @property
    def flows(self) -> bool:
        """Whether the weights follow a vector field, and so react to a displacement."""
        return isinstance(self.policy, AbstractPolicy) and not self.integrator.discrete
