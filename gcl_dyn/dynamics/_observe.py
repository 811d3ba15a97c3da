"""What is measured of given weights at given times: the cost's parts, scores, quadrature error."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .. import metrics
from .._arrays import Scalar, cast
from ..costs import Cost, Loss, Problem, Quadrature, Vector
from ..graphs import Frame
from ..models import AbstractConvolution
from ..processes import Index


class Observation(NamedTuple):
    """`blank` is the loss of predicting zeros. `error` and `level` are those of `panels`."""

    cost: Scalar
    generalisation: Scalar
    forgetting: Scalar
    loss: Scalar
    blank: Scalar
    scores: dict[str, Scalar]
    panels: Quadrature
    error: Float[Array, " panels"]
    level: Float[Array, " panels"]


def observe(
    problem: Problem,
    cost: Cost,
    t: Scalar,
    piece: Index,
    weights: Vector,
    *,
    nodes: bool,
    metric: str,
) -> Observation:
    """Today's graph is read exactly. `nodes` says whether the solve relied on the quadrature."""
    problem = problem.nearby(piece, cost)
    frame = problem.frame(piece, problem.labelled_time(piece, t))
    loss = problem.loss(cost, problem.seen[piece])
    outputs, panels = problem.outputs(weights, frame), problem.timeline.panels
    mass = frame.mass(problem.process.topology)
    today, blank = (loss.mean(o, frame.y, mass) for o in (outputs, jnp.zeros_like(outputs)))

    past = problem.timeline.past(cost, t, piece)
    wanted = (past != 0).any(1, keepdims=True) | (panels.pieces == piece)[:, None]
    losses = jnp.zeros_like(past)
    if nodes:
        losses = jnp.where(wanted, problem.node_losses(loss, weights, wanted + losses), 0)
    error = jnp.zeros_like(panels.starts) if problem.process.outline.hold else panels.error(losses)
    generalisation, forgetting = cost.current * today, (past * losses).sum()
    total = generalisation + forgetting + cost.ridge / 2 * (weights @ weights)
    splits = scores(problem, outputs, frame, loss.seen, metric)
    level = jnp.abs(losses).mean(1)
    return Observation(
        total, generalisation, forgetting, today, blank, splits, panels, error, level
    )


def scores(
    problem: Problem, outputs: Array, frame: Frame, seen: Bool[Array, " outputs"], metric: str
) -> dict[str, Scalar]:
    """The score on each split, among the classes seen; NaN where the split has no labels."""
    outline, topology = problem.process.outline, problem.process.topology
    function = metrics.scorer(metric, getattr(topology.targets, "negatives", 0))
    if outline.classes:
        outputs = Loss("cross-entropy", seen, outline.head).logits(outputs, frame.y)
    splits = "train", *outline.splits
    masses = jnp.stack([frame.mass(topology, split) for split in splits])
    found = jax.vmap(lambda mass: function(outputs, frame.y, mass))(masses)
    return dict(zip(splits, found, strict=True))


@eqx.filter_jit
def score_tasks(
    problem: Problem,
    weights: Float[Array, "segments parameters"],
    rows: Int[np.ndarray, " rows"],
    after: Int[np.ndarray, " rows"],
    tasks: Int[np.ndarray, "rows columns"],
    status: Int[Array, ""],
    metric: str,
) -> dict[str, Float[Array, "rows columns"]]:
    """Score `weights[rows]` (-1 is the initial ones) among the classes seen `after` a piece."""
    process = problem.process

    def row(given: tuple) -> dict[str, Array]:
        at, after, tasks = given
        trained, shared = jnp.where(at < 0, problem.initial, weights[at]), None
        if process.outline.disjoint and isinstance(problem.model, AbstractConvolution):
            frame = cast(process.test_frame(after, after), problem.dtype)
            shared = problem.outputs(trained, frame.replace(present=jnp.ones_like(frame.present)))

        def entry(task: Index) -> dict[str, Scalar]:
            frame = cast(process.test_frame(task, after), problem.dtype)
            outputs = problem.outputs(trained, frame) if shared is None else shared
            return scores(problem, outputs, frame, problem.seen[after], metric)

        return jax.lax.map(entry, tasks)

    found = jax.lax.map(row, (rows, after, tasks))
    return jax.tree.map(lambda matrix: jnp.where(status == 0, matrix, jnp.nan), found)
