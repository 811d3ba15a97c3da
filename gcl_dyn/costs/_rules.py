"""Which targets of a class are most worth keeping. Each rule gives a merit, (strata, targets)."""

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray

from .._arrays import Scalar, divide
from .._errors import InputError
from ..graphs import squared_rows
from ._scene import Propagated, Scene

_DAMPING, _ITERATIONS = 1e-2, 20  # of the conjugate gradients that invert the Hessian


def _degree(scene: Scene, shares: Array, space: str, distance: Scalar, key: PRNGKeyArray) -> Array:
    _need_vertices(scene, "rule='degree'")
    topology, frame = scene.topology, scene.frame
    weights = topology.weights(frame.phi, frame.present)
    degrees = jax.ops.segment_sum(weights, topology.receivers, topology.vertices)
    return (jnp.log1p(degrees) + jax.random.gumbel(key, degrees.shape, degrees.dtype))[None]


def _mean(scene: Scene, shares: Array, space: str, distance: Scalar, key: PRNGKeyArray) -> Array:
    points = _points(scene, space)
    means = points.sums(divide(shares, shares.sum(1, keepdims=True)).T)
    return 2 * (points @ means.T).T - squared_rows(points.x)[None]


def _coverage(
    scene: Scene, shares: Array, space: str, distance: Scalar, key: PRNGKeyArray
) -> Array:
    if not scene.outline.classes:
        raise InputError("rule='coverage' counts other classes, but the targets are real numbers.")
    points, labels, trains = _points(scene, space), scene.frame.y.argmax(1), shares.sum(0) > 0
    squares, size = squared_rows(points.x), len(labels)

    def rivals(targets: Array) -> Array:
        gaps = squares[:, None] - 2 * (points @ points.rows(targets).T) + squares[targets][None]
        other = trains[:, None] & (labels[:, None] != labels[targets][None])
        return (other & (gaps < distance**2)).sum(0)

    blocks = jnp.arange(size + -size % 256).reshape(-1, 256) % size
    near = jax.lax.map(rivals, blocks).ravel()[:size].astype(shares.dtype)
    return (jax.random.uniform(key, near.shape, near.dtype) - near)[None]  # ties at random


def _influence(
    scene: Scene, shares: Array, space: str, distance: Scalar, key: PRNGKeyArray
) -> Array:
    if "validation" not in scene.outline.splits:
        raise InputError("rule='influence' needs a validation split, and the process has none.")
    weights, unflatten = ravel_pytree(scene.parameters)

    def losses(weights: Array) -> Array:
        return scene.loss(scene.at(unflatten(weights)).outputs(), scene.frame.y)

    curvature = jax.linearize(jax.grad(lambda w: scene.share() @ losses(w)), weights)[1]
    validation = jax.grad(lambda w: scene.share("validation") @ losses(w))(weights)
    step, _ = jax.scipy.sparse.linalg.cg(
        lambda v: curvature(v) + _DAMPING * v, validation, maxiter=_ITERATIONS
    )
    return jnp.nan_to_num(jnp.abs(jax.jvp(losses, (weights,), (step,))[1]))[None]


def _points(scene: Scene, space: str) -> Propagated:
    if space == "features":
        _need_vertices(scene, "space='features'")
        return scene.propagated(0)
    return Propagated(jnp.where(scene.loss.seen[None], scene.outputs(), 0), ())


def _need_vertices(scene: Scene, what: str) -> None:
    if scene.topology.level != "vertex":
        raise InputError(f"{what} is for labels on vertices, not on each {scene.topology.level}.")


RULES = dict(degree=_degree, mean=_mean, coverage=_coverage, influence=_influence)
