"""The check of every analysis that takes a solution."""

from typing import Any

import numpy as np

from .._arrays import traced
from .._errors import InputError
from ..dynamics import Solution


def successful(name: str, solution: Any) -> Solution:
    if not isinstance(solution, Solution):
        raise InputError(f"{name} must be what solve returns; got {type(solution).__name__}.")
    if traced(solution) or np.ndim(solution.value) != 1:
        raise InputError(f"{name} must be one solution, outside any JAX transformation.")
    if not solution.successful:
        reason = solution.outcome.message(solution.recipe.process.outline.clock.origin)
        raise InputError(f"{name} is a failed solve. {reason}")
    return solution
