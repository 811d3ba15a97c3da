from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad, solve_bvp, solve_ivp

import gcl_dyn as gcl
from gcl_dyn.analysis import remainder
from gcl_dyn.dynamics import PARTS
from tests.analysis import linear

EFFORT = 0.7


def solved(data, policy=None, solver=None):
    problem = linear.process(data), linear.model(), linear.cost()
    options = dict(save_at=[0.0, 1.0, 1.5, 2.0, 3.0], terms=True, **linear.TIGHT)
    return gcl.solve(*problem, policy, solver, **options)


def undone(data, first):
    result = {name: array.copy() for name, array in data.items()}
    for name, array in result.items():
        array[first:] -= array[first] - array[first - 1] if first else 0
        if name in ("phi", "present"):
            np.clip(array, 0, 1 if name == "present" else None, out=array)
    return result


def exact_effects(solution):
    return remainder(solution) + sum(np.asarray(solution.terms[f"jump_{p}"]) for p in PARTS)


def descent_value(data, first, w):
    state = np.append(w, 0)
    for piece in range(first, 3):

        def field(t, state, piece=piece):
            cost, gradient = linear.dense_cost(data, piece, t, state[:-1])
            return np.append(-gradient, cost)

        state = solve_ivp(field, (piece, piece + 1), state, rtol=1e-10, atol=1e-12).y[:, -1]
    return state[-1]


def value_along(data, first, weights):
    def running(t, piece):
        return linear.dense_cost(data, piece, t, weights(piece, t))[0]

    return sum(quad(running, piece, piece + 1, (piece,))[0] for piece in range(first, 3))


def free_value(data, first, _):
    return value_along(data, first, lambda *at: np.linalg.solve(*linear.quadratic(data, *at)[:2]))


def priced_value(data, first, start):
    """`effort * w'' = ∇J` on all pieces side by side, each with w, w' and the cost spent."""
    pieces = range(first, 3)

    def field(times, states):
        rates = np.zeros_like(states)
        for i, s in enumerate(times):
            for k, piece in enumerate(pieces):
                w, v = states[5 * k : 5 * k + 4, i].reshape(2, 2)
                cost, gradient = linear.dense_cost(data, piece, piece + s, w)
                rates[5 * k : 5 * k + 5, i] = *v, *gradient / EFFORT, cost + EFFORT / 2 * v @ v
        return rates

    def ends(a, b):
        return np.concatenate([a[:2] - start, a[4:5], a[5:] - b[:-5], b[-3:-1]])

    guess = np.zeros((5 * len(pieces), 9))
    return solve_bvp(field, ends, np.linspace(0, 1, 9), guess, tol=1e-6).y[-1, -1]


@pytest.mark.parametrize(
    ("policy", "value"),
    [(None, descent_value), (gcl.Optimal(), free_value), (gcl.Optimal(EFFORT), priced_value)],
)
def test_the_exact_effect_of_a_jump_is_that_of_a_dense_solve(policy, value):
    data = linear.snapshots(3)
    assert undone(data, 1)["phi"].min() == 0  # the clipping acts
    solution, expected = solved(data, policy), np.zeros(5)
    for place, piece in ((1, 1), (3, 2)):
        w = np.asarray(solution.weights[place])
        expected[place] = value(data, piece, w) - value(undone(data, piece), piece, w)
    np.testing.assert_allclose(exact_effects(solution), expected, atol=2e-6)


def test_the_stackelberg_weights_keep_their_own_jump_undone():
    data = linear.snapshots(3)
    solution = solved(data, solver=gcl.Stackelberg("sgd", 3, learning_rate=0.1))
    held, expected = np.asarray(solution.weights)[[0, 1, 3, 4]], np.zeros(5)
    for place, first in ((0, 0), (1, 1), (3, 2)):
        moved = held - (held[first + 1] - held[first])
        values = [
            value_along(graphs, first, lambda piece, _, w=w: w[piece + 1])
            for graphs, w in ((data, held), (undone(data, first), moved))
        ]
        expected[place] = values[0] - values[1]
    np.testing.assert_allclose(exact_effects(solution), expected, atol=1e-6)


def test_it_is_of_second_order_and_other_jumps_compile_nothing(compilations):
    large = remainder(solved(linear.snapshots(3, jump=0.04)))
    solution = solved(linear.snapshots(3, jump=0.02))
    before = len(compilations)
    small = remainder(solution)
    assert len(compilations) == before
    np.testing.assert_allclose(large[[1, 3]] / small[[1, 3]], 4, rtol=0.1)
    assert not small[[0, 2, 4]].any()


def test_it_needs_the_terms():
    solution = solved(linear.snapshots(3))
    with pytest.raises(gcl.InputError, match="terms=True"):
        remainder(replace(solution, terms={}))
    with pytest.raises(gcl.InputError, match="what solve returns"):
        remainder(solution.value)
