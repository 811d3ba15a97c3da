"""What is measured of given weights at given times: the cost's parts, scores, quadrature error."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .. import metrics
from .._arrays import Scalar, divide
from ..costs import Cost, Problem, Vector
from ..graphs import Frame
from ..processes import Index


class Observation(NamedTuple):
    """`blank` is the loss of predicting zeros. `error` and `level` describe each panel's loss."""

    cost: Scalar
    generalisation: Scalar
    forgetting: Scalar
    loss: Scalar
    blank: Scalar
    scores: dict[str, Scalar]
    error: Float[Array, " panels"]
    level: Float[Array, " panels"]


def observe(
    problem: Problem, cost: Cost, t: Scalar, piece: Index, weights: Vector, *, nodes: bool
) -> Observation:
    """Today's graph is read exactly. `nodes` says whether the solve relied on the quadrature."""
    frame = problem.frame(piece, problem.labelled_time(piece, t))
    loss = problem.loss(cost, problem.seen[piece])
    outputs, panels = problem.outputs(weights, frame), problem.timeline.panels
    today, blank = (task_loss(loss(o, frame.y), frame) for o in (outputs, jnp.zeros_like(outputs)))

    past = problem.timeline.past(cost, t, piece)
    wanted = (past != 0).any(1, keepdims=True) | (panels.pieces == piece)[:, None]
    losses = jnp.zeros_like(past)
    if nodes:
        losses = jnp.where(wanted, problem.node_losses(loss, weights, wanted + losses), 0)
    error = jnp.zeros_like(panels.starts) if problem.process.outline.hold else panels.error(losses)
    generalisation, forgetting = cost.current * today, (past * losses).sum()
    total = generalisation + forgetting + cost.ridge / 2 * (weights @ weights)
    splits = ("train", *problem.process.outline.splits)
    scores = {split: score(problem, outputs, frame, loss.seen, split) for split in splits}
    level = jnp.abs(losses).mean(1)
    return Observation(total, generalisation, forgetting, today, blank, scores, error, level)


def task_loss(losses: Float[Array, " vertices"], frame: Frame) -> Scalar:
    share = frame.present * frame.train
    return divide(share @ losses, share.sum())


def score(
    problem: Problem, outputs: Array, frame: Frame, seen: Bool[Array, " outputs"], split: str
) -> Scalar:
    """Accuracy for classes, or else mean squared error; NaN where the split has no labels."""
    if problem.process.outline.classes:
        scores = metrics.accuracy(outputs, frame.y, seen)
    else:
        scores = metrics.squared_error(outputs, frame.y)
    share = frame.present * getattr(frame, split)
    return jnp.where(share.sum() > 0, divide(share @ scores, share.sum()), jnp.nan)


@eqx.filter_jit
def performance_matrix(
    problem: Problem,
    weights: Float[Array, "segments parameters"],
    last: Int[np.ndarray, " tasks"],
    status: Int[Array, ""],
    split: str,
) -> Float[Array, "tasks tasks"]:
    """Row i scores the weights after piece i on every piece, among the classes seen by then."""
    pieces, weights = jnp.arange(len(last), dtype="int32"), weights[last]

    def row(trained: Any) -> Array:
        def entry(piece: Index) -> Scalar:
            frame = problem.frame(piece, problem.process.span(piece)[1].astype(problem.dtype))
            outputs = problem.outputs(weights[trained], frame)
            return score(problem, outputs, frame, problem.seen[trained], split)

        return jax.lax.map(entry, pieces)

    return jnp.where(status == 0, jax.lax.map(row, pieces), jnp.nan)
