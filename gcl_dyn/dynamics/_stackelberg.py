"""The discrete Stackelberg game, as a Diffrax solver."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import PRNGKeyArray

from .._arrays import Scalar, hyperparameter, key_or_default, stream
from .._errors import InputError, choice, count, counts, flag
from ..costs import (
    Augmentation,
    Batch,
    Context,
    Cost,
    Parameters,
    Problem,
    Timeline,
    Vector,
    Weights,
    minibatches,
)
from ..models import AbstractConvolution
from ._term import GCLTerm, State

OPTIMIZERS = ("adam", "adamw", "adagrad", "adabelief", "lion", "nadam", "radam", "rmsprop", "sgd")
_BEFORE = 1e-2  # of a step: how far before its end it looks for its piece, clear of rounding


def _spent(
    cost: Cost, weights: Vector, losses: Weights, accrued: Weights, duration: Scalar
) -> Scalar:
    """The integral of J while the weights are held."""
    return (accrued * losses).sum() + cost.ridge / 2 * (weights @ weights) * duration


class _Held(diffrax.AbstractLocalInterpolation):
    """The new weights are held on `(t0, t1]`, and the cost accrues along them."""

    t0: Scalar
    t1: Scalar
    y0: State
    y1: State
    losses: Weights
    cost: Cost
    timeline: Timeline

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> State:
        if t1 is not None:
            return jax.tree.map(jnp.subtract, self.evaluate(t1), self.evaluate(t0))
        start, t = (jnp.asarray(time, self.losses.dtype) for time in (self.t0, t0))
        accrued = self.timeline.accrued(self.cost, start, t)
        spent = _spent(self.cost, self.y1.weights, self.losses, accrued, t - start)
        weights = jnp.where((t > start) | (not left), self.y1.weights, self.y0.weights)
        return State(weights, self.y0.spent + spent)


class _Carry(NamedTuple):
    optimizer: optax.OptState
    key: PRNGKeyArray


class Stackelberg(diffrax.AbstractSolver):
    """A step from a to b plays the game on the cost just before b, and holds the result on (a, b].

    It repeats `descent_steps` times: draw a minibatch, let the follower reply, and give the
    leader's gradient to the optimiser. The policy's `rate` is unused.

    - `optimizer`: an Optax optimiser; or a name such as `"adam"`, or a function such as
      `optax.adam`, to be given `learning_rate` (0.01 by default). A new Optax object compiles
      anew, while a new `learning_rate` does not.
    - `batch_size`: how many training targets a minibatch draws; by default all are used.
    - `fanout`: how many neighbours of each vertex a minibatch samples at each of the model's hops,
      from the targets outwards. Without it a pass covers the whole graph.
    - `augment`: a transform from `gcl_dyn.processes.transforms`, drawn afresh for each minibatch.
    - `anneal`: within each step, shrink the updates to 0 along a cosine, so that noise dies out.
    - `reset`: start each step with a fresh optimiser state, rather than carry it over.
    """

    term_structure: ClassVar = diffrax.AbstractTerm
    interpolation_cls: ClassVar = _Held

    optimizer: optax.GradientTransformation | Callable[..., optax.GradientTransformation]
    learning_rate: Scalar | None
    augment: Augmentation | None
    key: PRNGKeyArray
    descent_steps: int = eqx.field(static=True)
    batch_size: int | None = eqx.field(static=True)
    fanout: tuple[int, ...] | None = eqx.field(static=True)
    anneal: bool = eqx.field(static=True)
    reset: bool = eqx.field(static=True)

    def __init__(
        self,
        optimizer: Any = "adam",
        descent_steps: int = 100,
        *,
        learning_rate: Any = None,
        batch_size: int | None = None,
        fanout: Sequence[int] | None = None,
        augment: Augmentation | None = None,
        anneal: bool = False,
        reset: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> None:
        if isinstance(optimizer, optax.GradientTransformation):
            if learning_rate is not None:
                raise InputError(
                    "The Optax optimiser has its own learning rate; drop learning_rate."
                )
            self.optimizer, self.learning_rate = optimizer, None
        else:
            factory: Any = optimizer
            if not callable(optimizer):
                factory = getattr(optax, choice("optimizer", optimizer, OPTIMIZERS))
            rate = 1e-2 if learning_rate is None else learning_rate
            self.optimizer, self.learning_rate = factory, hyperparameter("learning_rate", rate)
        if augment is not None and not hasattr(augment, "changes"):
            raise InputError(
                f"augment must be a transform that keeps the topology; got {augment!r}."
            )
        self.descent_steps = count("descent_steps", descent_steps)
        self.batch_size = None if batch_size is None else count("batch_size", batch_size)
        self.fanout = None if fanout is None else counts("fanout", fanout)
        if self.fanout is not None and batch_size is None:
            raise InputError("fanout samples the neighbours of a minibatch; give batch_size too.")
        self.augment, self.reset = augment, flag("reset", reset)
        self.anneal = flag("anneal", anneal)
        self.key = key_or_default(key)

    def order(self, terms: Any) -> int:
        return 1

    def func(self, terms: Any, t0: Any, y0: State, args: Any) -> State:
        return terms.vf(t0, y0, args)

    def init(self, terms: Any, t0: Any, t1: Any, y0: State, args: Any) -> _Carry:
        problem = _unwrap(terms).problem
        if self.fanout is not None:
            _check_fanout(self.fanout, problem, self.augment)
        state = self._optimizer(problem.dtype).init(problem.parameters(y0.weights))
        return _Carry(state, stream(self.key, "minibatches"))

    def step(
        self,
        terms: Any,
        t0: Any,
        t1: Any,
        y0: State,
        args: Any,
        solver_state: _Carry,
        made_jump: Any,
    ) -> tuple[State, None, dict[str, Any], _Carry, diffrax.RESULTS]:
        term = _unwrap(terms)
        problem, cost = term.problem, term.judge
        # A step that `solve` did not arrange may span several pieces.
        judged = problem.nearby(args.piece, cost) if isinstance(args, Context) else problem
        if not isinstance(args, Context):
            args = _context(term, t0, t1, getattr(terms, "direction", 1))
        start, end = jnp.asarray(t0, problem.dtype), jnp.asarray(t1, problem.dtype)
        batch = problem.batch(term.cost, end, args, reused=True)
        parameters, carry = self._descend(term, batch, problem.parameters(y0.weights), solver_state)

        # With the weights fixed, one pass gives the losses that the integral of J combines.
        weights = ravel_pytree(parameters)[0]
        accrued = judged.timeline.accrued(cost, start, end)
        losses = judged.node_losses(problem.loss(cost, args.seen), weights, accrued)
        y1 = State(weights, y0.spent + _spent(cost, weights, losses, accrued, end - start))
        finite = jnp.isfinite(y1.spent) & jnp.isfinite(weights).all()
        results: Any = diffrax.RESULTS
        result = results.where(finite, results.successful, results.nonfinite)
        dense = dict(y0=y0, y1=y1, losses=losses, cost=cost, timeline=judged.timeline)
        return y1, None, dense, carry, result

    def _descend(
        self, term: GCLTerm, batch: Batch, parameters: Parameters, carry: _Carry
    ) -> tuple[Parameters, _Carry]:
        optimizer = optax.with_extra_args_support(self._optimizer(term.problem.dtype))
        key, steps = jax.random.split(carry.key)
        draw = None
        if self.batch_size is not None:
            draw = minibatches(batch, term.problem.model, self.batch_size, self.fanout, steps)

        def descend(state: tuple, index: Any) -> tuple[tuple, None]:
            (parameters, moments), key = state, jax.random.fold_in(steps, index)
            drawn = (batch if draw is None else draw(key)).noisy(key)
            if self.augment is not None:
                drawn = drawn.augmented(self.augment, stream(key, "augment"))
            value, gradient = term.policy.gradient(drawn, parameters, stream(key, "follower"))
            updates, moments = optimizer.update(
                gradient, moments, parameters, value=value, grad=gradient, value_fn=drawn.value
            )
            if self.anneal:
                pace = optax.cosine_decay_schedule(1.0, self.descent_steps)(index)
                updates = jax.tree.map(lambda u: jnp.asarray(pace, u.dtype) * u, updates)
            return (term.policy.project(optax.apply_updates(parameters, updates)), moments), None

        start = parameters, optimizer.init(parameters) if self.reset else carry.optimizer
        (parameters, moments), _ = jax.lax.scan(descend, start, jnp.arange(self.descent_steps))
        return parameters, _Carry(moments, key)

    def _optimizer(self, dtype: Any) -> optax.GradientTransformation:
        optimizer: Any = self.optimizer
        return (
            optimizer if self.learning_rate is None else optimizer(self.learning_rate.astype(dtype))
        )


def _check_fanout(fanout: tuple[int, ...], problem: Problem, augment: Any) -> None:
    model = problem.model
    if problem.process.topology.level == "graph":
        raise InputError("A minibatch holds whole graphs here; drop fanout.")
    if isinstance(model, AbstractConvolution) and len(fanout) != model.depth:
        raise InputError(f"fanout must have a number for each of the model's {model.depth} hops.")
    if augment is not None and problem.history.layout.feature_pattern is not None:
        raise InputError("fanout and augment together need dense features; drop one of them.")


def _unwrap(terms: Any) -> GCLTerm:
    term = getattr(terms, "term", terms)  # diffeqsolve passes its own wrapper
    if not isinstance(term, GCLTerm):
        raise InputError(f"Stackelberg solves a GCLTerm; got {type(term).__name__}.")
    return term


def _context(term: GCLTerm, t0: Any, t1: Any, direction: Any) -> Context:
    """The context of a step that `solve` did not arrange."""
    problem, margin = term.problem, _BEFORE * (t1 - t0)
    first, last = (problem.context(problem.process.piece_at(t)) for t in (t0 + margin, t1 - margin))
    last = eqx.error_if(last, direction != 1, "Stackelberg only steps forwards in time.")
    if problem.loss(term.judge, last.seen).kind == "squared":
        return last
    return eqx.error_if(
        last,
        (first.seen != last.seen).any(),
        "A Stackelberg step spans the arrival of a class. Step to the process's breakpoints.",
    )
