"""Regret, and the Optimal policy that it rests on."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad, solve_ivp

import gcl_dyn as gcl
from gcl_dyn.analysis import regret
from tests.analysis import linear

DISCRETE = gcl.Stackelberg("sgd", 3, learning_rate=0.1)


@pytest.fixture(scope="module", autouse=True)
def few_executables():
    """Keep them, since the remainder's tests come next."""


def solved(policy=None, solver=None, seed=0, weights=(0.5, -0.3), cost=None, **options):
    problem = linear.process(linear.snapshots(seed)), linear.model(weights), cost or linear.cost()
    # The times and the dense output of the remainder's tests, whose compilations these share.
    options = dict(save_at=[0.0, 1.0, 1.5, 2.0, 3.0], dense=True, **linear.TIGHT) | options
    return gcl.solve(*problem, policy, solver, **options)


@given(st.integers(0, 2**16), st.floats(0.05, 5), st.floats(0.05, 5), st.floats(-2, 2))
def test_no_policy_beats_the_optimal_one(seed, rate, effort, weight):
    problem = dict(seed=seed, weights=(weight, 1.0))
    free, priced = (solved(gcl.Optimal(price), **problem) for price in (0, effort))
    flows = [solved(p, **problem) for p in (gcl.Descent(rate), gcl.Game(rate, moves=["weights"]))]
    for solution in (*flows, priced, solved(solver=DISCRETE, **problem)):
        assert (regret(solution, free).regret >= -1e-7).all()
    for solution in flows:
        assert regret(solution, priced).total > 0
    assert free.value[0] < priced.value[0]


def test_a_flow_pays_for_its_effort():
    data, state, spent = linear.snapshots(), np.array([0.5, -0.3, 0]), [0.0]
    for piece in range(3):

        def field(t, state, piece=piece):
            cost, gradient = linear.dense_cost(data, piece, t, state[:-1])
            return np.append(-gradient, cost + 0.7 / 2 * gradient @ gradient)

        state = solve_ivp(field, (piece, piece + 1), state, rtol=1e-10, atol=1e-12).y[:, -1]
        spent.append(state[-1])
    optimal = solved(gcl.Optimal(0.7))
    result = regret(solved(), optimal)
    np.testing.assert_allclose(result.value.sel(t=[0, 1, 2, 3]), spent[-1] - np.array(spent), 1e-6)
    np.testing.assert_allclose(result.regret, result.value - np.asarray(optimal.value), atol=1e-12)
    assert result.accrued[0] == 0
    assert result.accrued[-1] == result.total == result.regret[0]
    assert result.exact == 1


def test_the_optimal_value_is_found_at_times_that_it_did_not_save():
    data = linear.snapshots()

    def least(t):
        return linear.dense_cost(data, 2, t, np.linalg.solve(*linear.quadratic(data, 2, t)[:2]))[0]

    optimal = solved(gcl.Optimal())
    result = regret(solved(save_at=[0.0, 1.0, 1.5, 2.25, 3.0]), optimal)
    assert float(result.optimal.sel(t=2.25)) == pytest.approx(quad(least, 2.25, 3)[0], 1e-7)
    assert float(result.optimal[0]) == pytest.approx(float(optimal.value[0]), 1e-7)


@pytest.mark.parametrize("effort", [0.0, 0.7])
def test_trajectory_optimisation_reproduces_the_exact_solution(effort):
    exact, optimised = (solved(gcl.Optimal(effort, method=m)) for m in (None, "optimise"))
    assert optimised.converged
    assert optimised.name == "Optimal"
    np.testing.assert_allclose(optimised.value[0], exact.value[0], rtol=1e-7)
    np.testing.assert_allclose(optimised.weights, exact.weights, atol=1e-3)


def test_an_optimisation_that_stops_early_says_so():
    stopped = solved(gcl.Optimal(0.7, method="optimise", iterations=2))
    assert not stopped.converged
    assert stopped.name == "Optimal (upper bound)"
    assert stopped.value[0] > solved(gcl.Optimal(0.7)).value[0]
    assert regret(solved(), stopped).exact == 0


def test_a_singular_cost_is_refused():
    data = linear.snapshots()
    data["x"][..., 1] = 2 * data["x"][..., 0]
    problem = linear.process(data), linear.model(), linear.cost(ridge=0.0)
    options = dict(save_at=[0.0, 1.0, 1.5, 2.0, 3.0], **linear.TIGHT)
    with pytest.raises(gcl.SolveError, match="singular"):
        gcl.solve(*problem, gcl.Optimal(), **options)
    with pytest.raises(gcl.InputError, match="singular"):
        gcl.solve(*problem, gcl.Optimal(method="optimise"), **options)
    with pytest.raises(gcl.InputError, match="failed solve"):
        regret(solved(), gcl.solve(*problem, gcl.Optimal(), throw=False, **options))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(solver=DISCRETE), "jump at t = 0"),
        (dict(policy=gcl.Optimal()), "jump at t = 1"),
        (dict(seed=1), "different processes"),
        (dict(weights=(0.0, 0.0)), "different weights"),
        (dict(cost=linear.cost(current=2.0)), "current = 2.0"),
    ],
)
def test_what_is_not_comparable_is_refused(changes, message):
    with pytest.raises(gcl.InputError, match=message):
        regret(solved(**changes), solved(gcl.Optimal(0.7)))


def test_a_continuous_trajectory_has_a_regret():
    still = gcl.Trajectory(lambda t: jnp.array([0.5, -0.3]), [0.0, 3.0])
    optimal, solution = solved(gcl.Optimal(0.7)), solved(still)
    assert regret(solution, optimal).total == pytest.approx(
        float(solution.value[0] - optimal.value[0])
    )
    with pytest.raises(gcl.InputError, match="policy=Optimal"):
        regret(optimal, solution)
