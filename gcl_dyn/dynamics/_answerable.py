"""When the terms of the GCL ODE do not exist."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from .._arrays import Scalar, traced
from ..costs import Cost, Problem, Vector, gauss
from ..models import AbstractConvolution
from ._recipe import Recipe

_BREAK = 1e-2  # the mismatch that marks a gradient as discontinuous


def why_no_terms(problem: Problem, cost: Cost, recipe: Recipe) -> str | None:
    """The reason, if there is one. Under a JAX transformation, only what is declared counts."""
    model, process, flows = problem.model, problem.process, recipe.flows
    if flows and (recipe.penalty is not None or not getattr(recipe.replay, "blind", True)):
        return (
            "what the learner remembers depends on its earlier weights, which a flow's costates do "
            "not follow. Use the Stackelberg solver"
        )
    smooth = model.smooth if isinstance(model, AbstractConvolution) else None
    if flows and smooth is None and not traced(problem):
        smooth = not _gradient_breaks(problem, cost)
    if flows and smooth is False:
        return (
            "the model's gradient is discontinuous (as with ReLU), so a flow's costates would miss "
            "its kinks. Use a smooth activation, or the Stackelberg solver"
        )
    if not process.outline.hold and not traced(problem):
        for piece in np.flatnonzero(_labels_vanish(problem))[:1]:
            return (
                f"the labelled mass reaches 0 between t = {process.breakpoints[piece]:g} and "
                f"{process.breakpoints[piece + 1]:g}, where the loss has no derivative. Use hold "
                "interpolation, or keep a labelled vertex present"
            )
    return None


@eqx.filter_jit
def _labels_vanish(problem: Problem) -> Bool[Array, " pieces"]:
    def on(piece: Array) -> Array:
        def mass(t: Scalar) -> Scalar:
            frame = problem.frame(piece, t)
            return frame.mass(problem.process.topology).sum()

        masses = jax.lax.map(mass, jnp.linspace(*problem.process.span(piece), 17))
        return masses.min() < 1e-6 * masses.max()

    return jax.lax.map(on, jnp.arange(problem.process.pieces, dtype="int32"))


@eqx.filter_jit
def _gradient_breaks(problem: Problem, cost: Cost) -> Array:
    """Along a line, a smooth loss and its gradient are the integrals of their derivatives."""
    piece = problem.timeline.panels.pieces[jnp.argmax(problem.timeline.labelled)]
    frame = problem.frame(piece, jnp.stack(problem.process.span(piece)).mean())
    loss, initial = problem.loss(cost, problem.seen[-1]), problem.initial
    size = jnp.maximum(jnp.sqrt(jnp.mean(initial**2)), 0.05)
    offset, line = size * jax.random.normal(jax.random.key(0), (2, len(initial)), initial.dtype) / 2

    def today(weights: Vector) -> Scalar:
        return loss.mean(
            problem.outputs(weights, frame), frame.y, frame.mass(problem.process.topology)
        )

    def along(s: Scalar) -> tuple:
        return jax.jvp(jax.value_and_grad(today), (initial + offset + s * line,), (line,))

    points, shares = (a.astype(initial.dtype) for a in gauss(64))
    values, slopes = jax.lax.map(along, np.concatenate([points, np.array([0, 1], points.dtype)]))

    def mismatch(values: Array, slopes: Array) -> Array:
        gap = values[-1] - values[-2] - jnp.tensordot(shares, slopes[:-2], 1)
        return jnp.linalg.norm(gap.ravel()) > _BREAK * jnp.linalg.norm(
            jnp.abs(slopes).mean(0).ravel()
        )

    return mismatch(values[0], slopes[0]) | mismatch(values[1], slopes[1])
