"""The terms, the solvers, the optimal trajectory, the costates, and `solve`."""

from ._advance import Learner, Method
from ._answerable import why_no_terms
from ._costates import CostateTerm
from ._course import along
from ._displaced import Displaced, jump
from ._integrator import PRECISION, Status
from ._online import Online
from ._shifts import shifts
from ._solution import MOST_TASKS, Solution
from ._solve import checked, costates, fulfil, solve
from ._stackelberg import Stackelberg
from ._term import GCLTerm, State, state_norm
from ._terms import PARTS
from ._trajectory import AbstractTrajectory, Held, Trajectory
from ._value import ValueTerm

__all__ = [
    "MOST_TASKS",
    "PARTS",
    "PRECISION",
    "AbstractTrajectory",
    "CostateTerm",
    "Displaced",
    "GCLTerm",
    "Held",
    "Learner",
    "Method",
    "Online",
    "Solution",
    "Stackelberg",
    "State",
    "Status",
    "Trajectory",
    "ValueTerm",
    "along",
    "checked",
    "costates",
    "fulfil",
    "jump",
    "shifts",
    "solve",
    "state_norm",
    "why_no_terms",
]
