from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.optimize import brentq, minimize

import gcl_dyn as gcl
from gcl_dyn.analysis import ascent_convergence, certificate, descent_convergence, saddle
from tests.analysis import linear

# Three features to one output: the feature move is then held in low rank.
DATA, RADIUS = linear.snapshots(features=3), 0.3
PROCESS = linear.process(DATA)
HESSIAN, MOMENT, _ = linear.quadratic(DATA, 2, 3.0)
MINIMISER = np.linalg.solve(HESSIAN, MOMENT)
FAR = MINIMISER + np.array([0.3, -0.2, 0.25])


def game(move, converging=True, **changes):
    follower = dict(ascent_steps=64, step_size=8.0, key=jax.random.key(1)) if converging else {}
    return gcl.Game(moves=[move], radius=RADIUS, norm="euclidean", **follower | changes)


def at(weights):
    return PROCESS, linear.model(weights), linear.cost()


def trust_region(matrix, gradient):
    """The maximiser of `gradient @ u + u'Au/2` on the ball, by the secular equation."""
    values, vectors = np.linalg.eigh(matrix)
    parts = vectors.T @ gradient

    def move(shift):
        return vectors @ (parts / (values[-1] - values + shift))

    if np.linalg.norm(move(1e-12)) < RADIUS:  # the hard case
        rest = vectors[:, :-1] @ (parts[:-1] / (values[-1] - values[:-1]))
        return rest + np.sqrt(RADIUS**2 - rest @ rest) * vectors[:, -1]
    shift = brentq(lambda s: np.linalg.norm(move(np.exp(s))) - RADIUS, np.log(1e-12), 10)
    return move(np.exp(shift))


def best_reply(move, w):
    """The data and the displacement of the weights after the follower's best move."""
    if move == "weights":
        return DATA, trust_region(HESSIAN, HESSIAN @ w - MOMENT)
    matrix, gradient = 0, 0
    for k, weight in enumerate([1, 1, 2]):
        adjacency, share = linear.dense_graph(DATA, k)
        design, errors = np.kron(adjacency, w), adjacency @ DATA["x"][k] @ w - DATA["y"][k][:, 0]
        matrix = matrix + weight * design.T @ (share[:, None] * design)
        gradient = gradient + weight * design.T @ (share * errors)
    return DATA | dict(x=DATA["x"] + trust_region(matrix, gradient).reshape(4, 3)), 0


def objective(w, reply):
    pair = linear.dense_cost(DATA, 2, 3.0, w), linear.dense_cost(reply[0], 2, 3.0, w + reply[1])
    return (pair[0][0] + pair[1][0]) / 2, (pair[0][1] + pair[1][1]) / 2


def equilibrium(move):
    if move == "weights":  # the leader's problem is convex, and even about J's minimiser
        return MINIMISER
    return minimize(lambda w: objective(w, best_reply(move, w)), FAR, jac=True, tol=1e-10).x


@pytest.mark.parametrize("move", ["weights", "features"])
def test_it_accepts_the_exact_equilibrium_and_rejects_a_point_beside_it(move):
    w = equilibrium(move)
    found, reply = certificate(*at(w), game(move)), best_reply(move, w)
    assert found.equilibrium, found
    assert found.residual < 1e-6
    assert found.objective == pytest.approx(objective(w, reply)[0], 1e-9)
    spectrum = np.linalg.eigvalsh((HESSIAN + linear.quadratic(reply[0], 2, 3.0)[0]) / 2)
    np.testing.assert_allclose(found.curvatures, spectrum[[0, -1]], rtol=1e-5)

    beside = w + 0.02
    found = certificate(*at(beside), game(move))
    assert "The leader can still descend." in found.objections
    gradient = objective(beside, best_reply(move, beside))[1]
    assert found.residual == pytest.approx(np.linalg.norm(gradient), 1e-4)


def test_it_rejects_a_follower_that_idles_at_the_minimiser():
    found = certificate(*at(MINIMISER), game("weights", converging=False))
    assert found.objections == ("The follower's move in the weights is not its best reply.",)
    assert found.gap["weights"] == pytest.approx(RADIUS**2 / 2 * np.linalg.eigvalsh(HESSIAN)[-1])
    assert str(found).startswith("Not certified")


def test_a_bound_that_the_weights_touch_can_hold_them():
    bound = np.linalg.norm(MINIMISER) / 2
    shift = brentq(
        lambda s: np.linalg.norm(np.linalg.solve(HESSIAN + s * np.eye(3), MOMENT)) - bound, 0, 1e3
    )
    w = np.linalg.solve(HESSIAN + shift * np.eye(3), MOMENT)
    still = replace(game("weights", converging=False), radius=0.0)
    assert certificate(*at(w), replace(still, bound=bound)).equilibrium
    assert not certificate(*at(w), replace(still, bound=2 * bound)).equilibrium


def test_the_curvatures_of_a_network_are_those_of_its_dense_hessian():
    process = gcl.processes.DriftingSBM(8, 1.0, classes=2, degree=2, key=jax.random.key(0))
    model = gcl.models.GCN(16, [4], 2, key=jax.random.key(1))
    weights, unflatten = ravel_pytree(model)
    graph, cost = process.graph(1.0), gcl.Cost(memory="none", ridge=0.0)
    share = graph.nodes["present"] * graph.nodes["train"]

    def loss(w):
        logs = jax.nn.log_softmax(gcl.predict(unflatten(w), graph))
        return -share @ jnp.sum(logs * graph.nodes["y"], 1) / share.sum()

    found = certificate(process, model, cost, gcl.Game(radius=0.0, moves=["edges"]), starts=2)
    spectrum = np.linalg.eigvalsh(jax.jit(jax.hessian(loss))(weights))
    assert len(weights) > 64  # so that it is Lanczos that finds them
    np.testing.assert_allclose(found.curvatures, spectrum[[0, -1]], rtol=1e-4)
    assert any("curves downwards" in objection for objection in found.objections)


def test_the_converging_follower_reaches_the_best_reply_where_the_default_stalls():
    w = MINIMISER + (FAR - MINIMISER) / 2
    stalled, converging = (
        ascent_convergence(*at(w), game("weights", kind), steps=[2, 64]) for kind in (False, True)
    )
    assert stalled.gap[-1] > 0.02
    assert converging.gap[-1] < 1e-9 < converging.gap[0]
    assert converging.gap.order != stalled.gap.order

    u = np.zeros(3)
    for _ in range(64):
        gradient = HESSIAN @ (w + u) - MOMENT
        u = u + RADIUS / 64 * gradient / np.sqrt(gradient @ gradient + 0.1**2)
    rest, played, best = (objective(w, (DATA, v))[0] for v in (0, u, best_reply("weights", w)[1]))
    assert float(stalled.gap[-1]) == pytest.approx((best - played) / (best - rest))


def test_a_minibatch_leaves_the_follower_a_gap():
    study = ascent_convergence(*at(FAR), game("weights"), steps=[2, 64], batch_size=2)
    assert 1e-3 < study.gap[-1] < 1


def test_full_batch_descent_follows_a_dense_iteration_to_the_equilibrium():
    solver = gcl.Stackelberg("sgd", learning_rate=0.3)
    study = descent_convergence(*at(FAR), game("features"), solver, steps=[4, 16, 256])
    w, squares = FAR, []
    for _ in range(5):
        gradient = objective(w, best_reply("features", w))[1]
        w, squares = w - 0.3 * gradient, [*squares, gradient @ gradient]
    assert float(study.mean_squared_gradient[0]) == pytest.approx(np.mean(squares[:4]), 1e-4)
    assert float(study.residual[0]) == pytest.approx(np.sqrt(squares[4]), 1e-4)
    assert study.residual[-1] < 1e-6
    assert study.mean_squared_gradient.order == pytest.approx(1, abs=0.1)


def test_stochastic_descent_decays_as_the_root_of_its_steps():
    solver, follower = gcl.Stackelberg("sgd", learning_rate=0.5, batch_size=2), game("features")
    study = descent_convergence(*at(FAR), replace(follower, radius=0.0), solver, steps=[32, 512])
    assert study.mean_squared_gradient.order == pytest.approx(0.5, abs=0.15)


def test_the_saddle_is_the_dense_objective():
    w = equilibrium("features")
    found = saddle(*at(w), game("features"), reach=0.1, points=5)
    move = best_reply("features", w)[0]["x"] - DATA["x"]
    expected = [
        [
            objective(w + s * found.direction.values, (DATA | dict(x=DATA["x"] + a * move), 0))[0]
            for s in found.leader.values
        ]
        for a in found.follower.values
    ]
    np.testing.assert_allclose(found.objective, expected, rtol=1e-6)
    assert np.argmin(found.objective.values[-1]) == 2


def test_bad_input_is_named():
    with pytest.raises(gcl.InputError, match=r"game must be a gcl_dyn\.Game"):
        certificate(*at(FAR), gcl.Descent())
    with pytest.raises(gcl.InputError, match="t must be between 0 and 3"):
        certificate(*at(FAR), game("weights"), 4.0)
    with pytest.raises(gcl.InputError, match="steps must increase"):
        ascent_convergence(*at(FAR), game("weights"), steps=[4, 2])
    with pytest.raises(gcl.InputError, match="solver must be"):
        descent_convergence(*at(FAR), game("weights"), "sgd")
