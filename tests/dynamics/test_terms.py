"""The terms of the GCL ODE, against finite differences of V."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import gcl_dyn as gcl
from gcl_dyn.processes import DriftingSBM, FromFunction, Snapshots
from tests import dense

ARRAYS = dense.random_graphs(0) | dict(edge_x=np.random.default_rng(1).normal(size=(2, 16, 2)))
ENDS = ARRAYS["senders"], ARRAYS["receivers"]
SOURCES = dict(features=["x"], edges=["phi", "edge_x"], vertices=["present"], targets=["y"])
PARTS, TIGHT = (*SOURCES, "weights"), dict(rtol=1e-9, atol=1e-11)


def path(t):
    return {
        n: (1 - t / 2) * ARRAYS[n][0] + t / 2 * ARRAYS[n][1] for ns in SOURCES.values() for n in ns
    }


class Gated(eqx.Module):
    """Messages gated by the edges' features."""

    weight: jax.Array
    gate: jax.Array

    def __call__(self, graph):
        strength = graph.edges[:, 0] * jnp.tanh(graph.edges[:, 1:] @ self.gate)
        messages = strength[:, None] * graph.nodes[graph.senders]
        return graph.nodes.at[graph.receivers].add(messages) @ self.weight


def gated(w, graph, ends):
    weights = graph["phi"] * graph["present"][ends[0]] * graph["present"][ends[1]]
    matrix = jnp.eye(7).at[ends[1], ends[0]].add(weights * jnp.tanh(graph["edge_x"] @ w[6:]))
    return matrix @ graph["x"] @ w[:6].reshape(3, 2)


@pytest.mark.parametrize(
    ("model", "forward", "policy", "memory"),
    [
        (dense.small_gcn(), dense.gcn([3, 4, 2]), gcl.Descent(1.5), "mean"),
        (dense.small_gcn(), dense.gcn([3, 4, 2]), gcl.Game(1.5, radius=0.3), "exponential"),
        (Gated(jnp.full((3, 2), 0.2), jnp.array([0.5, -0.3])), gated, gcl.Descent(), "mean"),
    ],
    ids=["descent", "game", "edge-features"],
)
def test_each_term_equals_a_finite_difference(model, forward, policy, memory):
    cost, t, h = gcl.Cost(memory=memory, timescale=0.8, current=0.5, ridge=0.01), 0.7, 1e-4
    process = Snapshots([0, 2], **ARRAYS, interpolation="linear")
    solution = gcl.solve(
        process, model, cost, policy, save_at=[t - h, t, t + h], terms=True, **TIGHT
    )
    kernel = dict(mean=lambda t, s: 1 / t, exponential=lambda t, s: jnp.exp((s - t) / 0.8) / 0.8)
    value = dense.value_by_brute_force(path, forward, ENDS, kernel[memory], cost, policy, 2.0)
    w, change = solution.weights[1], jax.tree.map(np.subtract, path(t + h), path(t))

    def difference(names=(), dt=0.0, dw=0.0):
        d = {name: (name in names) * array for name, array in change.items()}
        ahead, behind = (
            value(t + s * dt, {k: s * v for k, v in d.items()}, w + s * dw) for s in (1, -1)
        )
        return (ahead - behind) / (2 * h)

    expected = {f"term_{source}": difference(names) for source, names in SOURCES.items()}
    expected["term_weights"] = difference(dw=(solution.weights[2] - solution.weights[0]) / 2)
    expected["value_rate"] = -difference(tuple(change), dt=-h)
    for name, number in expected.items():
        assert abs(number) > 1e-4
        assert solution.terms[name][1] == dense.near(number, rel=1e-5, abs=1e-7), name


def test_jumps_through_a_replay_memory_and_a_separate_evaluation():
    arrays, h = dense.random_graphs(0, 4), 1e-5
    model, evaluation = (
        gcl.models.SGC(3, 2, 1, key=jax.random.key(0)),
        gcl.Cost(memory="window", timescale=1.3),
    )

    def solve(name="x", amount=0.0, terms=False):
        moved = arrays[name].copy()
        moved[1:] += amount * (arrays[name][1] - arrays[name][0])
        process = Snapshots(np.arange(4), **arrays | {name: moved})
        options = dict(evaluation=evaluation, replay=gcl.Reservoir(2), save_at=[1], dense=True)
        return gcl.solve(process, model, terms=terms, **options, **TIGHT)

    terms = solve(terms=True).terms
    for source, (name, *_) in SOURCES.items():
        expected = (solve(name, h).value[0] - solve(name, -h).value[0]) / (2 * h)
        assert terms[f"jump_{source}"][0] == dense.near(expected, rel=1e-3), source


def test_a_stackelberg_step_s_jump_is_a_persisting_displacement():
    process, model, cost = dense.drifting(), dense.small_gcn(), gcl.Cost()
    solution = gcl.solve(
        process, model, cost, solver=gcl.Stackelberg("sgd", 5), steps=2, terms=True, **TIGHT
    )
    leap, held = solution.weights[2] - solution.weights[1], solution.trajectory

    def value(amount):
        moved = eqx.tree_at(lambda held: held.weights, held, held.weights + amount * leap[None])
        return gcl.solve(process, model, cost, moved, **TIGHT).value[1]

    assert solution.terms["jump_weights"][1] == dense.near(
        (value(1e-2) - value(-1e-2)) / 2e-2, rel=1e-5
    )
    np.testing.assert_array_equal(solution.terms["term_weights"], 0)


DRIFTS = dict(
    features="feature_drift", edges="edge_drift", vertices="vertex_drift", targets="concept_drift"
)


@pytest.mark.parametrize("source", DRIFTS)
def test_where_one_thing_drifts_the_other_data_terms_are_zero(source):
    rates = {name: 0.4 * (other == source) for other, name in DRIFTS.items()}
    process = DriftingSBM(12, 2.0, features=3, classes=2, degree=3, key=jax.random.key(0), **rates)
    solution = gcl.solve(process, dense.small_gcn(), save_at=5, terms=True)
    for other in DRIFTS:
        assert (np.abs(solution.terms[f"term_{other}"]).max() > 0) == (other == source)


def test_vertices_and_edges_make_up_the_terms():
    process = Snapshots([0, 2], **dense.random_graphs(0), interpolation="linear")
    solution = gcl.solve(process, dense.small_gcn(), save_at=3, terms=True, rtol=1e-7, atol=1e-9)
    detail = gcl.costates(solution)
    velocity = (ARRAYS["x"][1] - ARRAYS["x"][0]) / 2
    np.testing.assert_allclose(
        detail["local_term_features"], (detail["costate_x"] * velocity).sum(-1), atol=1e-12
    )
    for source in SOURCES:
        np.testing.assert_allclose(
            detail[f"local_term_{source}"].sum(1), solution.terms[f"term_{source}"], atol=1e-6
        )
    assert solution.to_xarray(**detail).local_term_edges.sizes == dict(t=3, edge=16)


def test_one_vertex_is_continual_learning_on_vectors():
    def x(t, xp=np):
        return xp.array([xp.cos(t), 1 + t / 2])

    def graph(t):
        none = np.zeros(0, int)
        return gcl.graph(
            x(t, jnp)[None], none, none, jnp.sin(t).reshape(1, 1), present=jnp.ones(1) / (1 + t)
        )

    def to_go(t, state, d):
        """The state is w and the running sums of x x', x y and y y."""

        def field(s, state):
            w, gram, moment, square = state[:2], state[2:6].reshape(2, 2), state[6:8], state[8]
            now, y = x(s) + d, np.sin(s)
            spending = w @ gram @ w / 2 - moment @ w + square / 2
            return np.concatenate(
                [moment - gram @ w, np.outer(now, now).ravel(), now * y, [y * y, spending]]
            )

        return solve_ivp(field, t, state, rtol=1e-12, atol=1e-14, method="DOP853").y[:, -1]

    model, cost = (
        gcl.models.SGC(2, 1, bias=False, init="zeros"),
        gcl.Cost(memory="integral", current=0, ridge=0),
    )
    solution = gcl.solve(FromFunction(graph, [0, 2]), model, cost, save_at=[1], terms=True, **TIGHT)
    state = np.append(to_go((0, 1), np.zeros(10), 0)[:9], 0)
    ahead, here, behind = (
        to_go((1, 2), state, h * np.array([-np.sin(1), 0.5]))[9] for h in (1e-4, 0, -1e-4)
    )
    assert solution.value[0] == dense.near(here, rel=1e-7)
    assert solution.terms["term_features"][0] == dense.near((ahead - behind) / 2e-4, rel=1e-5)
    assert solution.terms["term_edges"][0] == 0
    assert solution.terms["term_vertices"][0] == dense.near(0, abs=1e-12)


def test_float32_terms_are_within_a_percent_of_float64():
    def terms(**options):
        process = dense.drifting(times=(0, 2, 5), vertices=30, edges=120, classes=True)
        solution = gcl.solve(process, dense.small_gcn(), save_at=21, terms=True, **options)
        return np.array([solution.terms[f"term_{part}"] for part in PARTS])

    exact = terms(rtol=1e-8, atol=1e-10)
    with jax.enable_x64(False):
        single = terms()
    assert single.dtype == np.float32
    assert np.abs(single - exact).max() < 0.01 * np.abs(exact).max()


class Perceptron(eqx.Module):
    weights: tuple
    activation: callable = eqx.field(static=True)

    def __call__(self, graph):
        return self.activation(graph.nodes @ self.weights[0]) @ self.weights[1]


@pytest.mark.parametrize(
    "model",
    [
        dense.small_gcn(activation="relu"),
        Perceptron(dense.small_gcn().weights, jax.nn.relu),
        Perceptron(dense.small_gcn().weights, jnp.sign),
    ],
    ids=["declared", "relu", "step"],
)
def test_the_terms_of_a_flow_through_a_step_are_refused(model):
    process = dense.drifting(times=(0, 1), interpolation="hold")
    with pytest.raises(gcl.InputError, match="gradient is discontinuous"):
        gcl.solve(process, model, terms=True)


def test_terms_are_left_out_with_a_note_where_the_labels_vanish():
    arrays = dense.random_graphs(0)
    arrays["present"][0] = 0
    process = Snapshots([0, 2], **arrays, interpolation="linear")
    solution = gcl.solve(process, dense.small_gcn(), terms="auto")
    assert solution.terms == {}
    assert "labelled mass reaches 0 between t = 0 and 2" in repr(solution)


def test_chunks_of_the_past_change_no_term(monkeypatch):
    def terms():
        process, cost = dense.drifting(times=(0, 1, 2, 3), interpolation="hold"), gcl.Cost()
        model = gcl.models.SGC(3, 2, 1, key=jax.random.key(0))
        solution = gcl.solve(process, model, cost, save_at=5, terms=True, **TIGHT)
        return solution.course.problem.history.chunks, solution.terms

    one, whole = terms()
    monkeypatch.setattr("gcl_dyn.costs._problem._CHUNK", 1)
    jax.clear_caches()
    many, chunked = terms()
    jax.clear_caches()
    assert (one, many) == (1, 4)
    for name, series in whole.items():
        np.testing.assert_allclose(chunked[name], series, atol=1e-8)
