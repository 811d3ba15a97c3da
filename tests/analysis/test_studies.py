import diffrax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import gcl_dyn as gcl
from gcl_dyn.analysis import balance, landscape, work_precision
from tests.analysis import linear

DATA = linear.snapshots()
PROBLEM = linear.process(DATA), linear.model(), linear.cost()


def descent():
    """The integrals of J, today's loss and the remembered loss along a dense gradient flow."""
    state = np.array([0.5, -0.3, 0, 0, 0])
    for piece in range(3):

        def field(t, state, piece=piece):
            w = state[:2]
            cost, gradient = linear.dense_cost(DATA, piece, t, w)
            today = linear.dense_cost(DATA, piece, t + 1, w)[0] - cost
            return *-gradient, cost, today, cost - today - linear.RIDGE / 2 * w @ w

        state = solve_ivp(field, (piece, piece + 1), state, rtol=1e-11, atol=1e-13).y[:, -1]
    return state[2:]


def test_work_precision_finds_the_order_of_a_solver():
    solvers = dict(Euler=diffrax.Euler(), Tsit5=diffrax.Tsit5())
    study = work_precision(*PROBLEM, None, solvers, tolerances=[1e-3, 1e-5], repeats=1)
    assert study.value == pytest.approx(descent()[0], 1e-6)
    assert study.steps.sel(solver="Euler").values.tolist() == [96, 948]
    assert float(study.order.sel(solver="Euler")) == pytest.approx(1, abs=0.05)
    assert (study.error.sel(solver="Tsit5") < study.tolerance).all()


def test_the_balance_is_judged_by_one_cost():
    game = gcl.Game(moves=["weights"], radius=0.3)
    study = balance(*PROBLEM, game, strengths=[0, 1], currents=[1, 5], rtol=1e-7)
    plain, (value, today, remembered) = study.sel(strength=0, current=1), descent()
    assert float(plain.value) == pytest.approx(value, 1e-5)
    assert float(plain.generalisation) == pytest.approx(today / 3, 1e-3)
    assert float(plain.forgetting) == pytest.approx(remembered / 3, 1e-3)
    assert study.generalisation.sel(strength=0, current=5) < plain.generalisation
    assert abs(study.value.sel(strength=1, current=1) / value - 1) > 1e-3


def test_the_landscape_is_the_dense_cost():
    options = dict(save_at=[0.0, 1.0, 1.5, 2.0, 3.0], dense=True, **linear.TIGHT)
    solution = gcl.solve(*PROBLEM, **options)
    found, centre = landscape(solution, 1.5, points=3), np.asarray(solution.weights[2])
    directions = found.directions.values
    np.testing.assert_allclose(centre + found.path.values @ directions, solution.weights)
    w = centre + np.array([found["first"][2], found["second"][0]]) @ directions
    assert float(found.cost[0, 2]) == pytest.approx(linear.dense_cost(DATA, 1, 1.5, w)[0])
    assert found.explained == pytest.approx(1)


def test_bad_input_is_named():
    with pytest.raises(gcl.InputError, match="discrete game"):
        work_precision(*PROBLEM, None, dict(game=gcl.Stackelberg()))
    with pytest.raises(gcl.InputError, match="tolerances must be between"):
        work_precision(*PROBLEM, tolerances=[1e-3, 1e-16])
    with pytest.raises(gcl.InputError, match="cannot see forgetting"):
        balance(*PROBLEM[:2], linear.cost(memory="none"), gcl.Game())
