"""What each memory keeps, and what each penalty measures, against plain NumPy."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import gcl_dyn as gcl
from gcl_dyn.costs import Context, Problem
from tests import dense
from tests.costs.test_minibatch import WIDEST, graphs, lone_pair

KEY, COST = jax.random.key(0), gcl.Cost(memory="integral", current=0.0)
ARRAYS = dense.random_graphs(2, 1, vertices=24, edges=40, classes=True)
X, Y, TRAIN = ARRAYS["x"][0], ARRAYS["y"][0], np.arange(24) < 18
PROCESS = gcl.processes.Snapshots([0], **ARRAYS | dict(present=None), validation=~TRAIN)
A = np.asarray(
    dense.adjacency(ARRAYS["senders"], ARRAYS["receivers"], ARRAYS["phi"][0], np.ones(24))
)
MODEL = gcl.models.SGC(3, 2, bias=False, key=KEY)
E, W = A @ A @ X, np.asarray(MODEL.weight)
P = np.asarray(jax.nn.softmax(E @ W))
PROBLEM = Problem.of(PROCESS, MODEL, (COST,))
ZERO, ONE = jnp.asarray(0.0), jnp.asarray(1.0)
SCENE = PROBLEM.scene(COST, ONE, PROBLEM.context(jnp.int32(0)), PROBLEM.initial)


@eqx.filter_jit
def filled(replay):
    return replay.absorb(replay.empty(SCENE), SCENE, ZERO, ONE)


def kept(replay, rows):
    """For each class, which of the rows the memory holds."""
    copies = np.asarray(filled(replay).rows.copies.x[:, :, 0])
    gaps = abs(copies[:, :, None] - rows).sum(-1)
    assert gaps.min(-1).max() < 1e-12
    return [set(found) for found in gaps.argmin(-1).tolist()]


def best(merit):
    return [
        set(np.argsort(np.where(TRAIN & (c == Y), -merit, np.inf))[:3].tolist()) for c in (0, 1)
    ]


@pytest.mark.parametrize("rule", ["random", "degree"])
def test_each_class_gets_its_own_distinct_training_rows(rule):
    for label, rows in enumerate(kept(gcl.Balanced(3, rule=rule), E)):
        assert len(rows) == 3 and all(TRAIN[v] and Y[v] == label for v in rows)


def test_the_mean_rule_keeps_the_most_typical():
    means = np.stack([X[TRAIN & (c == Y)].mean(0) for c in (0, 1)])
    replay = gcl.Balanced(3, 0, rule="mean", space="features")
    assert kept(replay, X) == best(-((X - means[Y]) ** 2).sum(1))


def test_the_coverage_rule_keeps_those_with_fewest_rivals_near():
    near = np.linalg.norm(X[:, None] - X, axis=-1) < 2
    rivals = (near & (Y[:, None] != Y) & TRAIN).sum(1)
    found = kept(gcl.Balanced(3, 0, rule="coverage", space="features", distance=2.0), X)
    for ours, theirs in zip(found, best(-rivals), strict=True):
        assert sorted(rivals[list(ours)]) == sorted(rivals[list(theirs)])


def test_the_influence_rule_inverts_the_hessian():
    gradients = (E[:, :, None] * (P - np.eye(2)[Y])[:, None]).reshape(24, 6)
    blocks = [
        np.kron(np.outer(e, e), np.diag(p) - np.outer(p, p)) for e, p in zip(E, P, strict=True)
    ]
    step = np.linalg.solve(np.mean(blocks[:18], 0) + 0.01 * np.eye(6), gradients[18:].mean(0))
    assert kept(gcl.Balanced(3, rule="influence"), E) == best(abs(gradients @ step))


def test_centres_are_a_fixed_point_of_k_means():
    rows = filled(gcl.Centres(2, iterations=20)).rows
    for label in (0, 1):
        points, centres = E[TRAIN & (label == Y)], np.asarray(rows.copies.x[label, :, 0])
        nearest = np.linalg.norm(points[:, None] - centres, axis=-1).argmin(1)
        np.testing.assert_allclose(centres, [points[nearest == k].mean(0) for k in (0, 1)])
        np.testing.assert_allclose(rows.share[label], np.bincount(nearest) / 18)


def test_condensing_matches_the_class_better_than_its_start():
    encoder = np.random.default_rng(0).uniform(-1, 1, (3, 2000))

    def code(x):
        h = np.maximum(x @ encoder, 0)
        return (h / np.linalg.norm(h, axis=-1, keepdims=True)).mean(-2)

    real = np.stack([code((A @ X)[TRAIN & (c == Y)]) for c in (0, 1)])
    before, after = (
        np.linalg.norm(real - code(np.asarray(filled(replay).rows.copies.x[:, :, 0])))
        for replay in (gcl.CaT(3, learning_rate=0.0), gcl.CaT(3, learning_rate=0.02))
    )
    assert after < 0.5 * before


def test_a_memory_counts_its_bytes_and_its_neighbours():
    rows, trees = (filled(gcl.Balanced(6, fanout=fanout)) for fanout in ([], [2]))
    assert rows.rows.copies.x.shape == (2, 6, 1, 3) and trees.rows.copies.x.shape == (2, 2, 3, 3)
    per_row, besides = 3 + 2 + 4, 2 + 2 + 2 + 1  # features, label, bookkeeping; totals, key
    assert rows.nbytes == 8 * (12 * per_row + besides)
    with pytest.raises(gcl.InputError, match="one vertex takes 7 feature vectors"):
        filled(gcl.Balanced(6, fanout=[2, 2]))


@pytest.mark.parametrize(
    ("build", "replay"),
    [
        (lambda: graphs((1.0, 1.0, 1.0)), gcl.Balanced(2)),
        (lone_pair, gcl.Balanced(2 * (1 + WIDEST + WIDEST**2), fanout=[WIDEST] * 2)),
    ],
    ids=["graphs", "edges"],
)
def test_copies_that_hold_everything_replace_the_old_graph(build, replay):
    problem = Problem.of(*build(), (COST,))

    @eqx.filter_jit
    def values(problem):
        scene = problem.scene(COST, ONE, problem.context(jnp.int32(0)), problem.initial)
        memory = replay.absorb(replay.empty(scene), scene, ZERO, ONE)
        contexts = (Context(jnp.int32(1), problem.seen[1], ONE, m) for m in (memory, None))
        parameters = problem.parameters(problem.initial)
        return [problem.batch(COST, 2 * ONE, c).value(parameters) for c in contexts]

    np.testing.assert_allclose(*values(problem), rtol=1e-10)


@eqx.filter_jit
def importance(penalty):
    return ravel_pytree(penalty.importance(SCENE, KEY))[0].reshape(3, 2)


def test_ewc_measures_the_fisher_information():
    fisher = E[TRAIN].T ** 2 @ (P * (1 - P))[TRAIN] / 18
    np.testing.assert_allclose(2 * importance(gcl.EWC(samples=8000)), fisher, rtol=0.06)


def test_mas_measures_the_sensitivity_of_the_outputs():
    sensitivity = abs(E[TRAIN]).T @ abs(2 * E @ W)[TRAIN] / 18
    np.testing.assert_allclose(importance(gcl.MAS(samples=8000)), sensitivity, rtol=0.06)


def test_twp_adds_the_slopes_of_the_loss_and_of_attention():
    s, r = (np.append(ARRAYS[end], np.arange(24)) for end in ("senders", "receivers"))

    def norm(w):
        h = X @ w
        odds = np.append(ARRAYS["phi"], np.ones(24)) * jnp.exp(
            jax.nn.leaky_relu((h[s] * jnp.tanh(h[r])).sum(1), 0.2)
        )
        return jnp.linalg.norm(odds / jnp.zeros(24).at[r].add(odds)[r])

    slope = E[TRAIN].T @ (P - np.eye(2)[Y])[TRAIN] / 18
    expected = slope**2 + 3 * jax.jit(jax.grad(norm))(W) ** 2
    np.testing.assert_allclose(importance(gcl.TWP(topology=3.0)), expected)


def test_merged_anchors_pull_like_the_sum_of_their_tasks():
    penalty, moved = gcl.TWP(2.0), SCENE.at(PROBLEM.parameters(PROBLEM.initial + 1))

    @jax.jit
    def pulls():
        at, state, total = PROBLEM.parameters(0 * PROBLEM.initial), penalty.empty(SCENE), 0
        for scene in (SCENE, moved):
            state = penalty.absorb(state, scene, ONE)
            total -= 2 * 2.0 * penalty.importance(scene, KEY).weight * scene.model.weight
        return jax.grad(state)(at).weight, total

    np.testing.assert_allclose(*pulls())


def test_distillation_is_least_at_the_teacher():
    penalty = gcl.LwF(3.0)

    @jax.jit
    def at_teacher():
        bound = penalty.bind(penalty.absorb(penalty.empty(SCENE), SCENE, ONE), SCENE)
        return jax.value_and_grad(bound)(SCENE.parameters)

    value, slope = at_teacher()
    soft = np.asarray(jax.nn.softmax(E @ W / 2))[TRAIN]
    assert value == pytest.approx(-3 * (soft * np.log(soft)).sum(1).mean())
    np.testing.assert_allclose(slope.weight, 0, atol=1e-14)


def test_a_reservoir_that_gains_room_still_refuses_what_is_below_its_threshold():
    replay = gcl.Reservoir(6)

    @jax.jit
    def absorbed(threshold):
        memory = eqx.tree_at(lambda m: m.threshold, replay.empty(SCENE), threshold[None])
        return replay.absorb(memory, SCENE, ZERO, ONE).rows

    priority = absorbed(ZERO).priority
    assert ((absorbed(priority[0, 3]).share > 0) == (priority >= priority[0, 3])).all()
