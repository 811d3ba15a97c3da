import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

import gcl_dyn as gcl
from gcl_dyn.processes import Snapshots
from tests import dense

COST = gcl.Cost(memory="integral", current=0.5, ridge=0.01)
RADII, BETAS = dict(features=0.3, edges=0.4, weights=0.1), dict(features=1, edges=0.5, weights=2)


@eqx.filter_jit
def field(term, weights=None):
    weights = term.problem.initial if weights is None else weights
    return term.vf(1.5, gcl.State(weights, jnp.zeros(())), None)


def game_field(arrays, model, game):
    return field(gcl.GCLTerm(Snapshots([0, 1], **arrays), model, COST, game))


def wide_and_sparse():
    """Big enough to be pruned to the receptive field of its few training vertices."""
    arrays = dense.random_graphs(0, vertices=1000, features=128, edges=2500, classes=True)
    arrays["x"] = arrays["x"][0] * (np.random.default_rng(1).random((1000, 128)) < 0.04)
    return arrays | dict(train=np.arange(1000) < 20)


CASES = dict(
    narrow=lambda: dense.random_graphs(0, classes=True),
    wide=lambda: dense.random_graphs(0, features=12, classes=True),
    constant=lambda: (
        (arrays := dense.random_graphs(0, features=12, classes=True)) | dict(x=arrays["x"][0])
    ),
    sparse=wide_and_sparse,
)


@pytest.mark.parametrize(
    ("case", "norm"),
    [
        ("narrow", "relative"),
        ("wide", "euclidean"),
        ("constant", "relative"),
        ("sparse", "relative"),
    ],
)
def test_the_fast_path_equals_a_dense_implementation(case, norm):
    arrays = CASES[case]()
    features, ends = arrays["x"].shape[-1], (arrays["senders"], arrays["receivers"])
    game = gcl.Game(radius=RADII, beta=BETAS, ascent_steps=2, norm=norm, smoothing=0.02)
    term = gcl.GCLTerm(Snapshots([0, 1], **arrays), dense.small_gcn(features), COST, game)
    layout = term.problem.history.layout
    assert (layout.blocks is not None) == (layout.feature_pattern is not None) == (case == "sparse")

    graphs = {name: arrays[name] for name in ("phi", "present")} | dict(y=np.eye(2)[arrays["y"]])
    graphs["x"] = np.broadcast_to(arrays["x"], (2, *arrays["x"].shape[-2:]))
    graphs["train"] = np.broadcast_to(arrays.get("train", 1.0), arrays["y"].shape).astype(float)
    total = dense.cost(
        dense.gcn([features, 4, 2]), ends, graphs, jnp.ones(2), 0.01, "cross-entropy"
    )

    def expected(w):
        return -dense.game_gradient(total, w, {k: v[1] for k, v in graphs.items()}, game), total(w)

    # The derivative of the field, through the follower's reply, is what the costates use.
    w = term.problem.initial
    ours, theirs = (
        jax.jit(lambda w, f=f: jax.jvp(f, (w,), (jnp.cos(50 * w),)))(w)
        for f in (lambda w: tuple(field(term, w)), expected)
    )
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-11)


@pytest.mark.parametrize("norm", ["relative", "euclidean"])
def test_each_move_counts_and_none_is_descent(norm):
    arrays, model = dense.random_graphs(0), dense.small_gcn()
    descent = game_field(arrays, model, gcl.Descent()).weights
    for off in (dict(radius=0.0), dict(beta=0.0)):
        np.testing.assert_allclose(
            game_field(arrays, model, gcl.Game(norm=norm, **off)).weights, descent, atol=1e-15
        )
    full = game_field(arrays, model, gcl.Game(radius=RADII, norm=norm)).weights
    for move in RADII:
        without = game_field(arrays, model, gcl.Game(radius=RADII | {move: 0.0}, norm=norm)).weights
        assert np.abs(without - full).max() > 1e-4


def test_the_relative_game_is_the_same_on_two_copies_of_a_graph():
    one, model, game = dense.random_graphs(0), dense.small_gcn(), gcl.Game(radius=RADII)
    two = {name: np.concatenate([one[name]] * 2, axis=1) for name in ("x", "y", "phi", "present")}
    two |= {name: np.append(one[name], one[name] + 7) for name in ("senders", "receivers")}
    np.testing.assert_allclose(
        game_field(two, model, game).weights, game_field(one, model, game).weights, atol=1e-14
    )


@pytest.mark.parametrize("norm", ["relative", "euclidean"])
def test_padding_and_the_order_of_vertices_and_edges_change_nothing(norm):
    arrays, model, game = (
        dense.random_graphs(0),
        dense.small_gcn(),
        gcl.Game(radius=RADII, norm=norm),
    )
    rng = np.random.default_rng(0)
    vertex, edge = rng.permutation(7), rng.permutation(16)
    ends = [np.argsort(vertex)[arrays[name][edge]] for name in ("senders", "receivers")]

    def shuffled(k):
        x, y, present = (arrays[name][k][vertex] for name in ("x", "y", "present"))
        graph = gcl.graph(x, *ends, y, phi=arrays["phi"][k][edge], present=present)
        return jraph.pad_with_graphs(graph, n_node=10, n_edge=24)

    other = field(gcl.GCLTerm(Snapshots.from_graphs([shuffled(0), shuffled(1)]), model, COST, game))
    for a, b in zip(other, game_field(arrays, model, game), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-13)


@pytest.mark.parametrize("features", [3, 12])
def test_derivatives_are_finite_at_zero_weights_and_zero_rows(features):
    arrays = dense.random_graphs(0, features=features)
    arrays["x"][:, 0] = 0
    term = gcl.GCLTerm(
        Snapshots([0, 1], **arrays), gcl.models.SGC(features, 2, 1, init="zeros"), COST, gcl.Game()
    )
    gradient = eqx.filter_jit(eqx.filter_grad(lambda term: field(term).weights.sum()))(term)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))
    assert np.abs(gradient.problem.initial).max() > 0


def test_only_the_additive_move_can_create_an_edge():
    arrays = dense.random_graphs(0) | dict(phi=np.zeros(16))
    process, model, solver = (
        Snapshots([0, 1], **arrays),
        dense.small_gcn(),
        gcl.Stackelberg("sgd", 3),
    )

    def weights(**options):
        game = gcl.Game(moves=["edges"], **options)
        return gcl.solve(process, model, COST, game, solver).weights[-1]

    np.testing.assert_allclose(weights(radius=1.0), weights(radius=0.0), atol=1e-15)
    assert np.abs(weights(radius=1.0, edge_move="add") - weights(radius=0.0)).max() > 1e-4
    with pytest.raises(gcl.InputError, match="no continuous flow"):
        gcl.solve(process, model, COST, gcl.Game(edge_move="add"))


@pytest.mark.parametrize("solver", [None, gcl.Stackelberg("sgd", 400, learning_rate=0.3)])
def test_bounded_weights_reach_the_constrained_minimiser(solver):
    arrays = dense.random_graphs(0, 1)
    process, model = Snapshots([0], **arrays), gcl.models.SGC(3, 2, 0, bias=False, init="zeros")
    cost, policy = gcl.Cost(memory="none", ridge=0.0), gcl.Descent(60.0, bound=0.2)
    weights = gcl.solve(process, model, cost, policy, solver, rtol=1e-8, atol=1e-10).weights
    assert np.linalg.norm(weights, axis=1).max() <= 0.2 + 1e-7
    # On the bound, the gradient points straight inwards.
    x, y, present, w = arrays["x"][0], arrays["y"][0], arrays["present"][0], np.asarray(weights[-1])
    gradient = (x.T @ (present[:, None] * (x @ w.reshape(3, 2) - y))).ravel()
    np.testing.assert_allclose(w, -0.2 * gradient / np.linalg.norm(gradient), atol=1e-6)


def test_the_default_game_flows_to_convergence_without_turning_stiff():
    still = {name: a[0] if a.ndim > 1 else a for name, a in dense.random_graphs(0).items()}
    process = Snapshots([0, 150], **still)
    model, cost = gcl.models.SGC(3, 2, 1, key=jax.random.key(0)), gcl.Cost(ridge=0.05)
    game, descent = (gcl.solve(process, model, cost, gcl.Game(radius=r)) for r in (None, 0.0))
    assert np.abs(game.weights[-1] - game.weights[-5]).max() < 1e-3
    assert game.steps < 3 * descent.steps


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(radius=dict(feature=1)), "A key of radius must be one of"),
        (dict(beta=-1), "beta.features must be at least 0"),
        (dict(ascent_steps=0), "ascent_steps must be a whole number"),
        (dict(smoothing=0), "smoothing must be above 0"),
        (dict(moves="edges"), "moves must be a list"),
    ],
)
def test_bad_games_are_refused(arguments, message):
    with pytest.raises(gcl.InputError, match=message):
        gcl.Game(**arguments)


@pytest.mark.parametrize("case", ["wide", "constant", "sparse"])
def test_a_random_start_is_the_same_on_the_fast_path_as_for_any_model(case):
    arrays = CASES[case]()
    model = dense.small_gcn(arrays["x"].shape[-1])
    game = gcl.Game(radius=0.3, moves=["features"], step_size=0.7, key=jax.random.key(0))
    fast, plain = (game_field(arrays, m, game).weights for m in (model, dense.Opaque(model)))
    np.testing.assert_allclose(fast, plain, atol=1e-12)
