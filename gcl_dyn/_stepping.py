"""The adaptive loop around a Diffrax solver and its step size controller.

`diffrax.diffeqsolve` checks its times through callbacks to the host, and JAX neither caches nor
exports a program that has one. Here the times are sound by construction.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from equinox.internal import while_loop
from jaxtyping import Array, Bool, Float, Int

from ._arrays import Scalar, take

# Each way to differentiate a solve is a kind of loop.
LOOPS: dict[type, Any] = {
    diffrax.RecursiveCheckpointAdjoint: "checkpointed",
    diffrax.ForwardMode: "lax",
    diffrax.DirectAdjoint: "bounded",
}
_SLIVER = 100  # a last step of fewer representable times than this would interpolate badly
_UNSET = diffrax.with_stepsize_controller_tols(diffrax.VeryChord)().rtol


class Interpolation(eqx.Module):
    """The solver's interpolants of the first `count` of a stack of steps, from `t0` to `t1`."""

    t0: Scalar
    t1: Scalar
    count: Int[Array, ""]
    steps: Any

    def evaluate(self, t: Scalar) -> Any:
        ends = self.steps.t1
        passed = jnp.where(self.t0 < self.t1, ends < t, ends > t)
        index = (passed & (jnp.arange(len(ends), dtype="int32") < self.count - 1)).sum()
        return take(self.steps, index).evaluate(t)


class Stepped(NamedTuple):
    """The state `y` at the time `t` that was reached. A save that was not reached is infinite."""

    t: Scalar
    y: Any
    finished: Bool[Array, ""]
    steps: Int[Array, ""]
    saved: Any
    interpolation: Interpolation | None


class _Written(NamedTuple):
    """A stack of pytrees, filled from the front."""

    size: Int[Array, ""]
    rows: Any

    @staticmethod
    def empty(row: Any, capacity: int) -> _Written:
        rows = jax.tree.map(lambda a: jnp.full((capacity, *a.shape), jnp.inf, a.dtype), row)
        return _Written(jnp.int32(0), rows)

    def append(self, row: Any, wanted: Any = True) -> _Written:
        """Only within a `while_loop` that has `rows` among its buffers."""
        rows = jax.tree.map(lambda a, to: to.at[self.size].set(a, pred=wanted), row, self.rows)
        return _Written(self.size + wanted, rows)


class _Carry(NamedTuple):
    """The next step goes from `lower` to `upper`. Both are negated in a backward solve."""

    lower: Scalar
    upper: Scalar
    y: Any
    solver_state: Any
    controller_state: Any
    finished: Bool[Array, ""]
    steps: Int[Array, ""]
    saved: _Written
    kept: _Written


def step_through(
    term: Any,
    solver: Any,
    controller: Any,
    span: tuple[Scalar, Scalar],
    first_step: Scalar,
    y0: Any,
    args: Any = None,
    *,
    saves: Float[Array, " saves"] | None = None,
    read: Callable[..., Any] = lambda t, y, args: y,
    dense: bool = False,
    max_steps: int = 4096,
    adjoint: Any = diffrax.RecursiveCheckpointAdjoint(),  # noqa: B008 (immutable)
) -> Stepped:
    """Integrate either way in time, and `read` the state at `saves`, given in the order met."""
    (start, end), kind = span, LOOPS[type(adjoint)]
    sign = jnp.where(start < end, 1, -1).astype(start.dtype)
    first, last = sign * start, sign * end
    near = last - _SLIVER * _spacing(last)
    controller, solver = controller.wrap(sign), _adjusted(solver, controller, kind)
    order, loop = solver.error_order(term), partial(while_loop, kind=kind)
    y0 = jax.tree.map(lambda a: jnp.asarray(a, jnp.result_type(a, start)), y0)

    # Under jit these two are traced once, for their shapes and for the loop alike.
    read_at = jax.jit(lambda t, y: read(t, y, args))

    @jax.jit
    def attempt(t0: Scalar, t1: Scalar, y: Any, state: Any) -> tuple:
        y1, error, info, state, result = solver.step(term, t0, t1, y, args, state, False)
        sound = result == diffrax.RESULTS.successful
        error = jax.tree.map(lambda e: jnp.where(sound & ~jnp.isnan(e), e, jnp.inf), error)
        return y1, error, state, solver.interpolation_cls(t0=t0, t1=t1, **info)

    def save(saved: _Written, saves: Array, local: Any, until: Scalar) -> _Written:
        return loop(
            lambda s: (s.size < len(saves)) & (sign * saves[s.size] <= until),
            lambda s: s.append(read_at(saves[s.size], local.evaluate(saves[s.size]))),
            saved,
            max_steps=len(saves),
            buffers=lambda s: s.rows,
            checkpoints=len(saves),
        )

    def advance(c: _Carry) -> _Carry:
        y, error, state, local = attempt(sign * c.lower, sign * c.upper, c.y, c.solver_state)
        accepted, lower, upper, _, controller_state, _ = controller.adapt_step_size(
            c.lower, c.upper, c.y, y, args, error, order, c.controller_state
        )
        accepted |= start == end
        # A rejected step to the end must shrink, or it would be tried for ever.
        upper = jnp.where(upper > near, jnp.where(accepted, last, (lower + last) / 2), upper)
        y, state = jax.tree.map(partial(jnp.where, accepted), (y, state), (c.y, c.solver_state))
        finished = accepted & (c.upper >= last)
        until = jnp.where(finished, jnp.inf, jnp.where(accepted, c.upper, -jnp.inf))
        saved = c.saved if saves is None else save(c.saved, saves, local, until)
        kept = c.kept.append(local, accepted) if dense else c.kept
        steps = c.steps + (start != end)
        return _Carry(lower, upper, y, state, controller_state, finished, steps, saved, kept)

    upper, controller_state = controller.init(
        term, first, last, y0, sign * first_step, args, solver.func, order
    )
    upper = jnp.minimum(upper, last)
    state = solver.init(term, start, sign * upper, y0, args)
    row = None if saves is None else jax.eval_shape(read_at, start, y0)
    local = jax.eval_shape(attempt, start, end, y0, state)[-1] if dense else None
    stacks = (
        _Written.empty(row, 0 if saves is None else len(saves)),
        _Written.empty(local, max_steps),
    )
    c = loop(
        lambda c: ~c.finished,
        advance,
        _Carry(first, upper, y0, state, controller_state, jnp.array(False), jnp.int32(0), *stacks),
        max_steps=max_steps,
        buffers=lambda c: (c.saved.rows, c.kept.rows),
        checkpoints=getattr(adjoint, "checkpoints", None),
    )
    t = sign * c.lower
    interpolation = Interpolation(start, t, *c.kept) if dense else None
    return Stepped(t, c.y, c.finished, c.steps, c.saved.rows, interpolation)


def _spacing(t: Scalar) -> Scalar:
    t = jax.lax.stop_gradient(t)
    return t - jnp.nextafter(t, -jnp.inf)


def _adjusted(solver: Any, controller: Any, kind: str) -> Any:
    """Give a solver our kind of loop for its stages, and the tolerances that it left open."""
    if getattr(solver, "scan_kind", kind) is None:
        solver = eqx.tree_at(lambda s: s.scan_kind, solver, kind, is_leaf=lambda x: x is None)
    if not isinstance(solver, diffrax.AbstractImplicitSolver):
        return solver
    names = [n for n in ("rtol", "atol", "norm") if getattr(solver.root_finder, n) is _UNSET]
    return eqx.tree_at(
        lambda s: [getattr(s.root_finder, name) for name in names],
        solver,
        [getattr(controller, name) for name in names],
    )
