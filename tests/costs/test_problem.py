"""A bounded kernel reads only a slice of a long past."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gcl_dyn as gcl
from gcl_dyn._arrays import cast
from gcl_dyn.costs import Problem
from tests import dense

TIMES = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 24))
MODEL = gcl.models.SGC(3, 2, hops=1, init="glorot", key=jax.random.key(0))


@eqx.filter_jit
def costs_at_ends(problem, cost, sliced):
    def at(piece):
        near = problem.nearby(piece, cost) if sliced else problem
        start, end = problem.process.span(piece)
        parameters, context = problem.parameters(problem.initial), problem.context(piece)
        times = jnp.stack([start, end])
        return jax.lax.map(lambda t: near.batch(cost, t, context).value(parameters), times)

    return jax.lax.map(at, jnp.arange(problem.process.pieces, dtype="int32"))


@pytest.mark.parametrize(
    ("memory", "timescale", "interpolation"),
    [("window", 2.3, "hold"), ("exponential", 0.08, "linear")],
)
def test_the_slice_gives_the_cost_of_the_whole_past(memory, timescale, interpolation):
    cost = gcl.Cost(memory=memory, timescale=timescale)
    problem = Problem.of(dense.drifting(0, TIMES, interpolation), MODEL, (cost,))
    assert problem.reach <= 8
    whole = costs_at_ends(problem, cost, False)
    np.testing.assert_allclose(costs_at_ends(problem, cost, True), whole, rtol=1e-13)

    # The problem was prepared for the shorter timescale, so it must not answer for this one.
    longer = costs_at_ends(problem, gcl.Cost(memory=memory, timescale=5 * timescale), True)
    assert np.isnan(longer[-1]).all()


def test_the_slice_allows_for_the_rounding_of_a_single_precision_model():
    process = dense.drifting(0, np.append(0, 5000 + 0.1 * np.arange(12)), "hold")
    cost, model = gcl.Cost(memory="window", timescale=0.0998), cast(MODEL, "float32")
    problem, cost = Problem.of(process, model, (cost,)), cast(cost, "float32")
    ends = jax.vmap(lambda piece: problem.nearby(piece, cost).timeline.panels.ends)(jnp.arange(13))
    assert ends.shape[1] < 13 and np.isfinite(ends).all()
