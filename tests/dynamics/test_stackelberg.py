import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import gcl_dyn as gcl
from gcl_dyn.processes import Snapshots
from tests import dense

ARRAYS, MODEL = dense.random_graphs(0, 3), dense.small_gcn()
TASKS, PAPER = Snapshots([0, 1, 2], **ARRAYS), gcl.Cost(memory="integral", current=0, ridge=0.01)


def sum_over_tasks(last):
    graphs = {name: ARRAYS[name][: last + 1] for name in ("x", "y", "phi", "present")}
    ends = ARRAYS["senders"], ARRAYS["receivers"]
    return dense.cost(dense.gcn([3, 4, 2]), ends, graphs, jnp.ones(last + 1), 0.01)


@pytest.mark.parametrize("reset", [False, True])
def test_equals_a_plain_optax_loop(reset):
    solution = gcl.solve(
        TASKS, MODEL, PAPER, solver=gcl.Stackelberg(optax.adam(0.05), 4, reset=reset)
    )
    optimizer, w = optax.adam(0.05), solution.weights[0]
    state = optimizer.init(w)
    for task in range(3):
        state, gradient = (
            optimizer.init(w) if reset else state,
            jax.jit(jax.grad(sum_over_tasks(task))),
        )
        for _ in range(4):
            update, state = optimizer.update(gradient(w), state)
            w = w + update
        np.testing.assert_allclose(solution.weights[task + 1], w, atol=1e-11)


def test_plain_diffeqsolve_gives_what_solve_gives():
    solver, times = gcl.Stackelberg("adam", 4), np.array([0.0, 0.4, 1.0, 2.9, 3.0])
    solution = gcl.solve(TASKS, MODEL, PAPER, solver=solver, save_at=times)
    term, saveat = gcl.GCLTerm(TASKS, MODEL, PAPER), diffrax.SaveAt(ts=times, dense=True)
    by_hand = diffrax.diffeqsolve(
        term, solver, 0.0, 3.0, 1.0, term.initial_state(), saveat=saveat, max_steps=4
    )
    np.testing.assert_allclose(by_hand.ys.weights, solution.weights, atol=1e-12)
    np.testing.assert_allclose(by_hand.ys.spent[-1] - by_hand.ys.spent, solution.value, atol=1e-12)
    np.testing.assert_allclose(by_hand.evaluate(0.4).spent, by_hand.ys.spent[1], atol=1e-12)


def test_sgd_tends_to_the_flow_at_first_order():
    process, game = dense.drifting(), gcl.Game(1.5, moves=["features"])
    term = gcl.GCLTerm(process, MODEL, policy=game)
    flow = gcl.solve(process, MODEL, policy=game, save_at=2, rtol=1e-8, atol=1e-10)

    def error(steps):
        solver = gcl.Stackelberg("sgd", 2, learning_rate=1.5 * (2 / steps) / 2)
        ys = diffrax.diffeqsolve(
            term, solver, 0.0, 2.0, jnp.asarray(2 / steps), term.initial_state()
        ).ys
        return np.array(
            [np.abs(ys.weights[0] - flow.weights[1]).max(), abs(ys.spent[0] - flow.value[0])]
        )

    np.testing.assert_allclose(np.log2(error(64) / error(128)), 1, atol=0.1)


def test_an_optimiser_with_a_line_search_finds_the_minimum():
    solution = gcl.solve(
        TASKS, MODEL, PAPER, solver=gcl.Stackelberg(optax.lbfgs(), 300, reset=True)
    )
    assert np.abs(jax.grad(sum_over_tasks(2))(solution.weights[-1])).max() < 1e-5


def test_minibatches_follow_their_key_and_the_full_batch():
    def weights(seed, batch_size=3):
        solver = gcl.Stackelberg(
            "sgd", 2000, learning_rate=2e-4, batch_size=batch_size, key=jax.random.key(seed)
        )
        return np.asarray(gcl.solve(TASKS, MODEL, PAPER, solver=solver).weights)

    full = weights(0, None)
    np.testing.assert_array_equal(weights(0), weights(0))
    assert np.abs(weights(1) - weights(0)).max() > 1e-5
    assert np.abs(weights(0) - full).max() < 0.1 * np.abs(full[-1] - full[0]).max()


def test_test_labels_and_future_tasks_leave_earlier_training_the_same():
    def weights(change):
        arrays = ARRAYS | {name: ARRAYS[name].copy() for name in ("x", "y")}
        arrays["y"][:, 5:] += change
        arrays["x"][2] += change
        process = Snapshots([0, 1, 2], **arrays, test=np.arange(7) >= 5)
        return gcl.solve(process, MODEL, PAPER, gcl.Game(), gcl.Stackelberg("adam", 4)).weights

    np.testing.assert_array_equal(weights(0.0)[:3], weights(1.0)[:3])
    assert np.abs(weights(0.0)[3] - weights(1.0)[3]).max() > 1e-4


def test_progress_changes_nothing(capsys):
    quiet, shown = (
        gcl.solve(TASKS, MODEL, PAPER, solver=gcl.Stackelberg("adam", 4), progress=progress)
        for progress in (False, True)
    )
    np.testing.assert_allclose(shown.weights, quiet.weights, atol=1e-14)
    assert "solving" in capsys.readouterr().err


def test_annealing_follows_the_cosine():
    solver = gcl.Stackelberg(optax.scale(1.0), 2, anneal=True)  # it ascends, by 1 and then by 1/2
    cost = gcl.Cost(memory="none", current=1e-30, ridge=1.0)
    solution = gcl.solve(TASKS, MODEL, cost, solver=solver)
    np.testing.assert_allclose(solution.weights[1], 2 * 1.5 * solution.weights[0], atol=1e-20)


def test_a_long_stream_keeps_few_weights_and_gives_the_same_answers(monkeypatch):
    process = gcl.processes.Recurring(dense.drifting(interpolation="hold"), 50)
    options = dict(replay=gcl.Reservoir(2), solver=gcl.Stackelberg("sgd", 1), save_at=3)
    judged = gcl.Cost(memory="none")
    whole = gcl.solve(process, dense.small_gcn(), evaluation=judged, **options)
    monkeypatch.setattr("gcl_dyn.dynamics._course._KEPT_NUMBERS", 1)
    thin = gcl.solve(process, dense.small_gcn(), evaluation=judged, **options)
    assert len(thin.course.record.end.weights) <= 65 < len(whole.course.record.end.weights)
    for name in ("value", "cost", "weights"):
        np.testing.assert_allclose(getattr(thin, name), getattr(whole, name), rtol=1e-10)
    np.testing.assert_allclose(thin.trajectory(7.0), whole.trajectory(7.0), rtol=1e-10)
    # Each piece lasts 2, and its loss at the held weights is all that L adds up.
    assert whole.course.record.end.spent[-1] == dense.near(2 * whole.cost[-1], rel=1e-10)
