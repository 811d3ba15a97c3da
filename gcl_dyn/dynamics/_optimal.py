"""The Optimal policy's trajectory: exact where it can be, and optimised elsewhere."""

from typing import Any

import equinox as eqx
import numpy as np

from .._arrays import traced
from .._errors import InputError
from ..costs import Cost, Problem
from ..models import AbstractConvolution
from ..policies import Optimal
from ._collocation import optimise
from ._integrator import Integrator, Outcome
from ._riccati import exact
from ._trajectory import AbstractTrajectory

# The exact method factorises a (features, features) matrix at each time, or integrates one.
_MOST_FEATURES = {False: 2048, True: 128}


class Optimum(eqx.Module):
    """`convex` says that a converged optimum is the global one."""

    trajectory: AbstractTrajectory
    outcome: Outcome
    converged: Any
    convex: bool = eqx.field(static=True)


def is_exact(model: Any, loss: str, policy: Optimal) -> bool:
    linear = isinstance(model, AbstractConvolution) and model.linear and loss == "squared"
    most = _MOST_FEATURES[policy.priced]
    possible = linear and len(model.first_layer) <= most
    if policy.method == "exact" and not possible:
        raise InputError(
            f"method='exact' needs a linear model with the squared loss and at most {most} "
            "features; use method='optimise'."
        )
    return possible and policy.method != "optimise"


def optimum(
    problem: Problem,
    cost: Cost,
    policy: Optimal,
    integrator: Integrator,
    saves: np.ndarray,
    dense_steps: int | None,
) -> Optimum:
    model = problem.model
    if is_exact(model, problem.loss(cost, problem.seen).kind, policy):
        trajectory, outcome = exact(problem, cost, policy, integrator, saves, dense_steps)
        return Optimum(trajectory, outcome, np.True_, convex=True)
    if not policy.priced and not traced(cost.ridge) and np.asarray(cost.ridge) == 0:
        raise InputError(
            "With ridge = 0 and effort = 0 the cost is singular: it may have no minimiser, or "
            "many. Give ridge or effort a positive value."
        )
    convex = isinstance(model, AbstractConvolution) and model.linear
    return Optimum(*optimise(problem, cost, policy, integrator.rtol), convex=convex)
