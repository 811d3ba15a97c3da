"""Keeping the quadrature of the past within the tolerance, which the ODE solver cannot see."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..costs import Cost, Problem, Quadrature, Vector
from ..processes import AbstractProcess
from ._integrator import Integrator

_MOST_PANELS = 128  # for one piece


def first_quadrature(process: AbstractProcess, rtol: float) -> Quadrature:
    """Enough nodes for a gentle drift: four for each digit, which also fills vector lanes."""
    digits = -math.log10(max(rtol, 64 * np.finfo(jnp.result_type(float)).eps))
    return Quadrature.of(process, 4 * int(np.clip(round(digits) - 1, 2, 6)))


def anticipate(problem: Problem, cost: Cost, integrator: Integrator) -> Quadrature:
    """Refine for made-up weights of a trained size, which is cheaper than solving twice."""
    initial = np.asarray(problem.initial)
    size = np.sqrt(np.mean(initial**2)) or problem.process.features**-0.5
    weights = initial + size * np.random.default_rng(0).normal(size=initial.shape).astype(
        initial.dtype
    )
    return refine(problem, cost, integrator, dict.fromkeys(range(problem.process.pieces), weights))


def excess(
    problem: Problem, integrator: Integrator, panels: Quadrature, error: Any, level: Any
) -> Array:
    """Each panel's error in a loss of this level, in units of the tolerance."""
    # Bisection cannot get below the rounding of the loss, nor that of the nodes' times.
    times = problem.process.breakpoints
    blur = np.maximum(abs(times[:-1]), abs(times[1:])) / np.diff(times)
    floor = jnp.asarray(np.finfo(error.dtype).eps * (64 + 4 * blur), error.dtype)[panels.pieces]
    rtol = jnp.maximum(integrator.rtol.astype(error.dtype), floor)
    return error / (
        integrator.atol.astype(error.dtype) + jnp.broadcast_to(rtol, level.shape) * level
    )


def refine(
    problem: Problem, cost: Cost, integrator: Integrator, probes: dict[int, Any]
) -> Quadrature:
    """Bisect the panels of each piece in `probes` until the loss at its weights is resolved."""
    panels = problem.timeline.panels
    known: dict[tuple[float, float], float] = {}
    while True:
        starts, ends, pieces = jax.device_get((panels.starts, panels.ends, panels.pieces))
        split = np.zeros(len(starts), bool)
        for piece, weights in probes.items():
            own = np.flatnonzero(pieces == piece)
            for i in own:
                if (starts[i], ends[i]) not in known:
                    one = Quadrature(starts[i, None], ends[i, None], pieces[i, None], panels.nodes)
                    known[starts[i], ends[i]] = float(
                        _probe(problem, cost, integrator, one, weights)
                    )
            lengths = ends[own] - starts[own]
            parts = np.array([known[starts[i], ends[i]] for i in own]) * lengths / lengths.sum()
            # Aim below the tolerance, since the weights will differ a little next time.
            if parts.sum() > 0.5 and len(own) < _MOST_PANELS:
                wide = lengths > 256 * np.spacing(np.maximum(abs(starts[own]), abs(ends[own])))
                split[own] = (parts >= parts.max() / 4) & wide
        if not split.any():
            return panels
        panels = panels.bisect(split)


@eqx.filter_jit
def _probe(
    problem: Problem, cost: Cost, integrator: Integrator, panel: Quadrature, weights: Vector
) -> Array:
    nodes = dict(pieces=panel.pieces.repeat(panel.nodes), times=panel.times[0])
    size = min(problem.history.chunk_size, panel.nodes)
    history = dataclasses.replace(problem.history, stored=None, chunk_size=size, **nodes)
    loss = problem.loss(cost, problem.seen[panel.pieces[0]])
    losses = dataclasses.replace(problem, history=history).node_losses(
        loss, weights, jnp.ones_like(panel.times)
    )
    return excess(problem, integrator, panel, panel.error(losses), jnp.abs(losses).mean(1))[0]
