"""The Diffrax term that couples a policy to the cost that it spends."""

from typing import Any, NamedTuple, Self

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import lineax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray, PyTree

from .._arrays import Scalar, cast, root, traced
from .._errors import InputError
from ..costs import Context, Cost, Problem, Quadrature, Vector
from ..models import Model
from ..policies import AbstractPolicy, Descent
from ..processes import AbstractProcess, Index


class State(NamedTuple):
    """The flat weights, and the integral of the evaluation cost so far."""

    weights: Vector
    spent: Scalar


def state_norm(state: PyTree[Array]) -> Scalar:
    """The largest of the parts' root-mean-square norms.

    Diffrax's default norm lets many weights drown the one number that is the value. Here a scalar
    counts tenfold, since the errors of its steps add up where those of the weights decay.
    """
    squares = [
        jnp.mean(leaf**2) * (1 if leaf.ndim else 100)
        for leaf in jax.tree.leaves(state)
        if leaf.size
    ]
    largest = jnp.max(jnp.stack(squares))
    return jnp.where(jnp.isnan(largest), jnp.inf, root(largest))


class AbstractTaskTerm(diffrax.AbstractTerm):
    """An ODE over task time. `args` may be a `Context`; without one the time is looked up."""

    problem: eqx.AbstractVar[Problem]

    def contr(self, t0: Any, t1: Any, **kwargs: Any) -> Any:
        return t1 - t0

    def prod(self, vf: Any, control: Any) -> Any:
        return jax.tree.map(lambda leaf: jnp.asarray(control, leaf.dtype) * leaf, vf)

    def nearby(self, piece: Index, *costs: Cost) -> Self:
        """The same term on one piece, with only as much of the past as these costs weigh."""
        return eqx.tree_at(lambda term: term.problem, self, self.problem.nearby(piece, *costs))

    def locate(self, t: Any, args: Any) -> tuple[Scalar, Context]:
        if not isinstance(args, Context):
            args = self.problem.context(self.problem.process.piece_at(t))
        return jnp.asarray(t, self.problem.dtype), args

    @property
    def costs(self) -> tuple[Cost, ...]:
        raise NotImplementedError

    @property
    def jumps(self) -> np.ndarray:
        """The times at which the field may be discontinuous."""
        return self.problem.process.breakpoints[1:-1]

    @property
    def kinks(self) -> Array | None:
        """The other times at which the field is not smooth."""
        kinks = [cost.kinks(self.problem.process.breakpoints) for cost in self.costs]
        kinks = [times for times in kinks if times is not None]
        return jnp.concatenate(kinks) if kinks else None

    def controller(self, rtol: Any = 1e-4, atol: Any = 1e-6, *, jumps: bool = True) -> Any:
        """An adaptive step size controller with `state_norm` that lands on jumps and kinks."""
        controller = diffrax.PIDController(rtol, atol, norm=state_norm)
        jump_ts, step_ts = self.jumps if jumps and len(self.jumps) else None, self.kinks
        if jump_ts is None and step_ts is None:
            return controller
        return diffrax.ClipStepSizeController(controller, step_ts, jump_ts)  # pyright: ignore


class GCLTerm(AbstractTaskTerm):
    """`dw/dt = policy` and `d(spent)/dt = J`, so that `L(t) = spent(T) - spent(t)`.

    The policy descends `cost`, while `spent` integrates `evaluation`, by default the same cost on
    the true past. `quadrature` fixes the nodes at which the past is read: by default 16 a piece.
    `solve` refines them to its tolerance; here, `quadrature_error` tells how good they are.
    `replayed` says that `args` will bring a replay memory, so `cost` needs no stored past.
    """

    problem: Problem
    cost: Cost
    policy: AbstractPolicy
    evaluation: Cost | None

    def __init__(
        self,
        process: AbstractProcess,
        model: Model,
        cost: Cost | None = None,
        policy: AbstractPolicy | None = None,
        *,
        evaluation: Cost | None = None,
        quadrature: Quadrature | None = None,
        replayed: bool = False,
    ) -> None:
        cost, policy = Cost() if cost is None else cost, Descent() if policy is None else policy
        if not isinstance(policy, AbstractPolicy):
            raise InputError(
                f"policy must be a field, such as Descent or Game; got {type(policy).__name__}."
            )
        costs = (cost,) if evaluation is None else (cost, evaluation)
        store, random = costs[-1:] if replayed else costs, getattr(policy, "key", None) is not None
        problem = Problem.of(process, model, costs, quadrature, store=store, prune=not random)
        self.problem = problem
        self.cost, self.policy, self.evaluation = cast((cost, policy, evaluation), problem.dtype)
        if policy.bound is not None and not traced((policy.bound, problem.initial)):
            size = np.linalg.norm(problem.initial)
            if size > policy.bound * (1 + 1e-6):
                raise InputError(
                    f"bound is {policy.bound:g}, but the initial weights' norm is {size:g}."
                )

    @property
    def costs(self) -> tuple[Cost, ...]:
        return (self.cost,) if self.evaluation is None else (self.cost, self.evaluation)

    @property
    def judge(self) -> Cost:
        """The evaluation cost."""
        return self.costs[-1]

    def initial_state(self) -> State:
        return State(self.problem.initial, jnp.zeros((), self.problem.dtype))

    def model(self, weights: Vector) -> Model:
        """The model with these flat weights."""
        return self.problem.model_with(weights)

    def vf(self, t: Any, y: State, args: Any) -> State:
        if not self.policy.smooth:
            raise InputError("edge_move='add' has no continuous flow; use the Stackelberg solver.")
        return _field(self, *self.locate(t, args), y.weights)

    def noise(
        self, scale: Any, key: PRNGKeyArray, *, tolerance: float = 1e-3
    ) -> diffrax.ControlTerm:
        """`scale` times Brownian motion on the weights, to join this in a `MultiTerm`."""
        process, state = self.problem.process, self.initial_state()
        shape = jax.ShapeDtypeStruct(state.weights.shape, state.weights.dtype)
        path = diffrax.VirtualBrownianTree(process.t0, process.t1, tolerance, shape, key)
        return diffrax.ControlTerm(_Diffusion(jnp.asarray(scale, shape.dtype)), path)

    def quadrature_error(self, weights: Vector) -> Array:
        """An estimate of the relative error that each panel makes in the loss at these weights."""
        problem, panels = self.problem, self.problem.timeline.panels
        loss = problem.loss(self.judge, problem.seen[-1])
        losses = problem.node_losses(loss, weights, jnp.ones_like(panels.times))
        return panels.error(losses) / jnp.abs(losses).mean()


@eqx.filter_jit
def _field(term: GCLTerm, t: Scalar, context: Context, weights: Vector) -> State:
    # Compiled on its own because a solver traces a field several times, and this traces it once.
    problem, parameters = term.problem, term.problem.parameters(weights)
    cost, gradient = term.policy.gradient(problem.batch(term.cost, t, context), parameters)
    if any(part is not None for part in (term.evaluation, context.memory, context.penalty)):
        cost = problem.batch(term.judge, t, context.true_past).value(parameters)
    return State(term.policy.velocity(weights, ravel_pytree(gradient)[0]), cost)


class _Diffusion(eqx.Module):
    scale: Scalar

    def __call__(self, t: Any, y: State, args: Any) -> lineax.AbstractLinearOperator:
        def shake(noise: Vector) -> State:
            return State(self.scale * noise, jnp.zeros_like(y.spent))

        return lineax.FunctionLinearOperator(shake, jax.eval_shape(lambda: y.weights))
