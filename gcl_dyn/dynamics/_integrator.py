"""How one segment is integrated, and how that can fail."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from .._arrays import Scalar, hyperparameter
from .._errors import InputError, SolveError, count, number
from .._stepping import LOOPS, step_through
from ._stackelberg import Stackelberg
from ._term import state_norm

PRECISION = "highest"  # of matrix products: TF32's errors would exceed the tolerances


class Status(enum.IntEnum):
    SUCCESS = 0
    OUT_OF_STEPS = 1
    NOT_FINITE = 2
    DIVERGED = 3
    UNRESOLVED = 4
    SINGULAR = 5


_CAUSES = {
    Status.OUT_OF_STEPS: (
        "The solver ran out of steps at t = {t}. The flow is probably stiff or not smooth: lower "
        "the rate, raise the game's smoothing, use a smooth activation or an implicit solver, or "
        "raise max_steps."
    ),
    Status.NOT_FINITE: (
        "The weights or the cost stopped being finite by t = {t}. The learning rate or the step "
        "is probably too large, or the data need scaling."
    ),
    Status.DIVERGED: (
        "The solve diverged by t = {t}: the loss is over a thousand times that of an untrained "
        "model. The learning rate or the step is probably too large."
    ),
    Status.UNRESOLVED: (
        "The loss changes too abruptly near t = {t} to be integrated to the tolerance. Declare a "
        "breakpoint there, use a smooth activation, give a finer quadrature, or raise rtol."
    ),
    Status.SINGULAR: (
        "The cost is singular at t = {t}, so it has no unique minimiser at this precision. Raise "
        "the ridge, give effort a price, or use float64."
    ),
}


class Outcome(NamedTuple):
    """A `Status`, and the time at which it arose."""

    status: Int[Array, ""]
    time: Scalar

    @staticmethod
    def of(failed: Any, status: Any, time: Any) -> Outcome:
        return Outcome(jnp.where(failed, status, 0).astype("int32"), time)

    def first(self) -> Outcome:
        """The first failure in a stack of outcomes."""
        index = jnp.argmax(self.status != 0)
        return Outcome(self.status[index], self.time[index])

    def then(self, later: Outcome) -> Outcome:
        """This failure, or else the other outcome."""
        return jax.tree.map(lambda a, b: jnp.where(self.status != 0, a, b), self, later)

    def message(self, origin: float = 0.0) -> str:
        digits = 6 if origin == 0 else 15
        return _CAUSES[Status(int(self.status))].format(t=f"{origin + float(self.time):.{digits}g}")

    def check(self, origin: float = 0.0) -> None:
        if int(self.status) != Status.SUCCESS:
            raise SolveError(self.message(origin))


class Integrated(NamedTuple):
    end: Any
    saved: Any
    steps: Int[Array, ""]
    outcome: Outcome
    interpolation: Any


class Integrator(eqx.Module):
    """A solver with its tolerances. A `fixed` one crosses each segment in one step."""

    solver: diffrax.AbstractSolver
    rtol: Scalar
    atol: Scalar
    adjoint: diffrax.AbstractAdjoint
    max_steps: int = eqx.field(static=True)
    fixed: bool = eqx.field(static=True)

    @staticmethod
    def of(
        solver: Any, rtol: float, atol: float, max_steps: int, fixed: bool, adjoint: Any = None
    ) -> Integrator:
        solver = diffrax.Tsit5() if solver is None else solver
        if not isinstance(solver, diffrax.AbstractSolver):
            raise InputError(f"solver must be a Diffrax solver, such as Tsit5(); got {solver!r}.")
        name, fixed = type(solver).__name__, fixed or isinstance(solver, Stackelberg)
        if not fixed and not isinstance(solver, diffrax.AbstractAdaptiveSolver):
            raise InputError(f"{name} cannot adapt its step; give steps, the number in each piece.")
        if fixed and isinstance(solver, diffrax.AbstractImplicitSolver):
            raise InputError(f"{name} is implicit, and needs adaptive steps; drop steps.")
        if solver.term_structure is not diffrax.AbstractTerm:
            raise InputError(f"{name} is for split or noisy equations; use one such as Tsit5().")
        adjoint = diffrax.RecursiveCheckpointAdjoint() if adjoint is None else adjoint
        if type(adjoint) not in LOOPS:
            names = ", ".join(f"{kind.__name__}()" for kind in LOOPS)
            raise InputError(f"adjoint must be one of Diffrax's {names}; got {adjoint!r}.")
        return Integrator(
            solver,
            hyperparameter("rtol", number("rtol", rtol, 0, 1, positive=True)),
            hyperparameter("atol", atol, positive=True),
            adjoint,
            count("max_steps", max_steps),
            fixed,
        )

    @property
    def discrete(self) -> bool:
        return isinstance(self.solver, Stackelberg)

    def explicit(self) -> Integrator:
        """The same tolerances, for an integral that is not the policy's flow."""
        return Integrator(
            diffrax.Tsit5(), self.rtol, self.atol, self.adjoint, self.max_steps, False
        )

    def adapt(
        self,
        term: Any,
        start: Scalar,
        end: Scalar,
        y0: Any,
        args: Any = None,
        *,
        saves: Array | None = None,
        read: Callable[..., Any] = lambda t, y, args: y,
        first_step: Scalar | None = None,
        kinks: Array | None = None,
        dense_steps: int | None = None,
    ) -> Integrated:
        """Integrate with adaptive steps, either way in time, and `read` the state at `saves`."""
        dtype = start.dtype
        # A tolerance below rounding would only burn steps.
        rtol = jnp.maximum(self.rtol.astype(dtype), 8 * np.finfo(dtype).eps)
        controller: Any = diffrax.PIDController(rtol, self.atol.astype(dtype), norm=state_norm)
        if kinks is not None:
            controller = diffrax.ClipStepSizeController(controller, step_ts=kinks)
        stepped = step_through(
            term,
            self.solver,
            controller,
            (start, end),
            (end - start) / 16 if first_step is None else first_step,
            y0,
            args,
            saves=saves,
            read=read,
            dense=dense_steps is not None,
            max_steps=dense_steps or self.max_steps,
            adjoint=self.adjoint,
        )
        outcome = Outcome.of(~stepped.finished, Status.OUT_OF_STEPS, stepped.t)
        return Integrated(stepped.y, stepped.saved, stepped.steps, outcome, stepped.interpolation)

    def step(
        self,
        term: Any,
        start: Scalar,
        end: Scalar,
        y0: Any,
        args: Any,
        state: Any,
        saves: Array | None,
    ) -> tuple[Integrated, Any]:
        """One step, and the solver's state after it. Only the Stackelberg solver's carries over."""
        solver = self.solver
        fresh = state if self.discrete else solver.init(term, start, end, y0, args)
        y1, _, dense, after, _ = solver.step(term, start, end, y0, args, fresh, False)
        interpolation = solver.interpolation_cls(t0=start, t1=end, **dense)
        saved = None if saves is None else jax.lax.map(interpolation.evaluate, saves)
        success = Outcome.of(False, 0, end)
        integrated = Integrated(y1, saved, jnp.int32(1), success, interpolation)
        return integrated, after if self.discrete else None
