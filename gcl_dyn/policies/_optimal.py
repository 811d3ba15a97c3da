"""The policy that knows the future."""

from typing import Any

import equinox as eqx
import numpy as np

from .._arrays import Scalar, hyperparameter, to_device, traced
from .._errors import choice, count
from ..processes import Index


class Optimal(eqx.Module):
    """The weights that minimise `∫ J + effort/2 * |dw/dt|²`; their value is L*.

    With `effort = 0` the weights minimise `J(t, .)` at every time. With `effort > 0` they start
    from the model's. `method` is `"exact"` (a linear model with squared loss), `"optimise"` (any
    model; for a non-convex one the optimum is local, and its value an upper bound on L*), or by
    default the first that applies. The optimised trajectory is a polynomial with `nodes`
    coefficients on each of `panels` panels a piece, and gets at most `iterations` L-BFGS steps.
    With `effort > 0`, the weights stand still on the pieces before piece number `first`.
    """

    effort: Scalar
    first: Index
    priced: bool = eqx.field(static=True)
    method: str | None = eqx.field(static=True)
    nodes: int = eqx.field(static=True)
    panels: int = eqx.field(static=True)
    iterations: int = eqx.field(static=True)

    def __init__(
        self,
        effort: Any = 0.0,
        *,
        method: str | None = None,
        nodes: int = 8,
        panels: int = 2,
        iterations: int = 1000,
        first: int = 0,
    ) -> None:
        self.effort = hyperparameter("effort", effort)
        self.first = to_device(np.int32(count("first", first, 0)))
        self.priced = traced(effort) or bool(np.asarray(effort) > 0)
        self.method = None if method is None else choice("method", method, ("exact", "optimise"))
        self.nodes = count("nodes", nodes, 3)
        self.panels = count("panels", panels)
        self.iterations = count("iterations", iterations)
