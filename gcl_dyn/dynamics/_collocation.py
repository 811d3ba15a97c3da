"""L* for any model, by optimising a whole piecewise-polynomial trajectory. Shooting is unstable."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optimistix
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from .._arrays import Scalar, cast, traced
from .._errors import require_memory
from ..costs import Cost, Problem, Quadrature, Vector, gauss, lagrange, subdivide
from ..policies import Optimal
from ._integrator import Outcome, Status
from ._trajectory import AbstractTrajectory

_CURVATURE = 0.05  # a typical curvature of J, for preconditioning only
_REFINEMENTS = 6


class Polynomials(AbstractTrajectory):
    """On each panel, the polynomial through the weights at its Gauss nodes."""

    cuts: tuple[float, ...] = eqx.field(static=True)
    weights: Float[Array, "panels nodes parameters"]

    def segment(self, index: Any) -> Callable[[Scalar], Vector]:
        cuts = jnp.asarray(self.cuts, self.weights.dtype)
        return eqx.Partial(_polynomial, self.weights[index], cuts[index], cuts[index + 1])


def _polynomial(weights: Array, start: Scalar, end: Scalar, t: Scalar) -> Vector:
    return lagrange(len(weights), ((t - start) / (end - start)).astype(weights.dtype)) @ weights


def optimise(
    problem: Problem, cost: Cost, policy: Optimal, rtol: Scalar
) -> tuple[Polynomials, Outcome, Any]:
    """The trajectory, and whether both the optimiser and its mesh have converged."""
    process, previous = problem.process, None
    cuts = subdivide(process.breakpoints, policy.panels)
    pieces = np.arange(process.pieces).repeat(policy.panels)
    refinements = 0
    while True:
        unknowns = len(pieces) * policy.nodes
        require_memory(
            8 * unknowns * (8 * unknowns + 40 * len(problem.initial)), "The optimal trajectory"
        )
        mesh = Quadrature.between(cuts, pieces, policy.nodes)
        weights, outcome, stationary, coarse = _optimise(
            problem, cost, policy, rtol, mesh, previous
        )
        previous = Polynomials(tuple(cuts.tolist()), weights)
        if traced(coarse):
            return previous, outcome, stationary & ~coarse.any()
        coarse = np.asarray(coarse)
        if not (stationary and coarse.any()) or refinements == _REFINEMENTS:
            return previous, outcome, np.bool_(stationary and not coarse.any())
        cuts = np.sort(np.append(cuts, ((cuts[:-1] + cuts[1:]) / 2)[coarse]))
        pieces, refinements = pieces.repeat(1 + coarse), refinements + 1


@eqx.filter_jit
def _optimise(
    problem: Problem,
    cost: Cost,
    policy: Optimal,
    rtol: Scalar,
    mesh: Quadrature,
    guess: Polynomials | None,
) -> tuple[Array, Outcome, Bool[Array, ""], Bool[Array, " panels"]]:
    dtype = problem.dtype
    mesh, rtol = cast(mesh, dtype), jnp.maximum(rtol, 64 * np.finfo(dtype).eps).astype(dtype)
    # J is sampled more finely than the weights, so that they cannot cheat between samples.
    fine = Quadrature(mesh.starts, mesh.ends, mesh.pieces, mesh.nodes + (mesh.nodes + 1) // 2)
    times, pieces, shares = fine.times.ravel(), fine.pieces.repeat(fine.nodes), _shares(fine)
    moving = (mesh.pieces >= policy.first).repeat(mesh.nodes)

    def basis(t: Scalar, piece: Any) -> Array:
        """The unknowns are velocities where effort has a price, and displacements otherwise."""
        return (moving * mesh.integral(t).ravel()) if policy.priced else mesh.at(t, piece).ravel()

    sampled, kinetic = jax.vmap(basis)(times, pieces), policy.effort * _shares(mesh)
    metric = jnp.diag(kinetic) + _CURVATURE * sampled.T @ (shares[:, None] * sampled)
    factor = jnp.linalg.cholesky(metric).T
    whitened = jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(factor), dtype=dtype))

    def with_gradient(z: Array) -> tuple[Scalar, Array]:
        def running(at: tuple[Scalar, Any, Vector]) -> tuple[Scalar, Vector]:
            batch = problem.batch(cost, at[0], problem.context(at[1]))
            value, gradient = batch.gradient(problem.parameters(at[2]))
            return value, ravel_pytree(gradient)[0]

        unknowns = whitened @ z
        values, gradients = jax.lax.map(
            running, (times, pieces, problem.initial[None] + sampled @ unknowns)
        )
        gradient = sampled.T @ (shares[:, None] * gradients) + kinetic[:, None] * unknowns
        return shares @ values + kinetic @ (unknowns**2).sum(1) / 2, whitened.T @ gradient

    # Handing over the gradient holds the activations of one time at once, not of all.
    action = jax.custom_jvp(lambda z: with_gradient(z)[0])

    @action.defjvp
    def _(z: tuple[Array], change: tuple[Array]) -> tuple[Scalar, Scalar]:
        value, gradient = with_gradient(*z)
        return value, jnp.vdot(gradient, *change)

    start = jnp.zeros((len(factor), len(problem.initial)), dtype)
    if guess is not None:
        known = shares[:, None] * (jax.vmap(guess)(times) - problem.initial[None])
        start = _CURVATURE * whitened.T @ sampled.T @ known
    solver = optimistix.LBFGS(rtol=rtol / 10, atol=rtol / 10, history_length=20)  # pyright: ignore
    options = dict(max_steps=policy.iterations, throw=False)
    z = optimistix.minimise(lambda z, _: action(z), solver, start, **options).value  # pyright: ignore
    value, gradient = with_gradient(z)

    # One more node than the unknowns have, since integrating a velocity raises the degree.
    stored = Quadrature(mesh.starts, mesh.ends, mesh.pieces, mesh.nodes + policy.priced)
    at_nodes = jax.vmap(basis)(stored.times.ravel(), stored.pieces.repeat(stored.nodes))
    weights = (problem.initial[None] + at_nodes @ whitened @ z).reshape(*stored.times.shape, -1)
    # The value is stationary, so its error is the square of the trajectory's.
    errors = jnp.linalg.norm(jax.vmap(stored.error, 2)(weights), axis=0)
    coarse = errors**2 > rtol * (weights**2).sum(-1).mean()
    outcome = Outcome.of(~jnp.isfinite(value), Status.NOT_FINITE, mesh.starts[0])
    return weights, outcome, jnp.vdot(gradient, gradient) <= rtol * value / 10, coarse


def _shares(mesh: Quadrature) -> Float[Array, " nodes"]:
    return (mesh.lengths[:, None] * gauss(mesh.nodes)[1][None].astype(mesh.lengths.dtype)).ravel()
