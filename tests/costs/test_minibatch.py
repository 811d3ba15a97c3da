import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

import gcl_dyn as gcl
from gcl_dyn.costs import Problem, minibatches
from gcl_dyn.graphs import Graphs, Neighbours, Pairs, Runs, Sizes, Topology, joining, pack
from tests import dense

KEY, COST = jax.random.key(0), gcl.Cost(memory="integral")
ARRAYS = dense.random_graphs(0, vertices=8, edges=14)
WIDEST = int(np.bincount(ARRAYS["receivers"]).max())


def retargeted(process, targets, labels):
    """The same graphs, with labels on other targets."""
    topology = Topology(process.topology.senders, process.topology.receivers, 8, targets)
    y = np.random.default_rng(1).normal(size=(2, len(targets), 2))
    masks = dict(train=labels, labelled=labels, validation=0 * labels, test=0 * labels)
    constant = process.constant | {name: jnp.asarray(mask) for name, mask in masks.items()}
    changing = process.changing | dict(y=jnp.asarray(y))
    parts = topology, constant, changing
    return eqx.tree_at(lambda p: (p.topology, p.constant, p.changing), process, parts)


def lone_vertex(sparse=False):
    x = scipy.sparse.random_array((8, 128), density=0.05, rng=0) if sparse else ARRAYS["x"]
    process = gcl.processes.Snapshots([0, 1], **ARRAYS | dict(x=x), train=np.arange(8) == 3)
    return process, gcl.models.GCN(process.features, [4], 2, key=KEY)


def lone_pair():
    ends = ARRAYS["senders"], ARRAYS["receivers"]
    pairs = np.array([0, ends[0][2]]), np.array([1, ends[1][2]])
    edge_x = np.random.default_rng(0).normal(size=(14, 2))
    process = gcl.processes.Snapshots([0, 1], **ARRAYS, edge_x=edge_x)
    process = retargeted(process, Pairs(*pairs, joining(ends, pairs), 8), np.array([0.0, 1.0]))
    encoder = gcl.models.MPNN(3, [4], 3, edge_features=2, key=KEY)
    return process, gcl.models.EdgeHead(encoder, 2, edge_features=2, key=KEY)


def graphs(labels=(0.0, 1.0, 0.0)):
    ends = dict(senders=[0, 1, 2, 3, 4, 4, 6], receivers=[1, 0, 3, 4, 2, 3, 7])
    process = gcl.processes.Snapshots([0, 1], **ARRAYS | ends | dict(phi=ARRAYS["phi"][:, :7]))
    process = retargeted(process, Graphs([2, 3, 3], [2, 4, 1], 8), np.array(labels))
    return process, gcl.models.GraphHead(gcl.models.GIN(3, [4], 3, key=KEY), 2, key=KEY)


def estimates(process, model, t, fanout, draws):
    """J and its gradient, exactly and from minibatches of two targets."""
    problem = Problem.of(process, model, (COST,))

    @eqx.filter_jit
    def both(problem):
        batch = problem.batch(COST, jnp.asarray(t), problem.context(process.piece_at(t)))
        draw = minibatches(batch, problem.model, 2, fanout, KEY)

        def flat(batch):
            return ravel_pytree(batch.gradient(problem.parameters(problem.initial)))[0]

        return flat(batch), jax.lax.map(lambda key: flat(draw(key)), jax.random.split(KEY, draws))

    return both(problem)


@pytest.mark.parametrize(
    ("build", "fanout"),
    [
        (lambda: lone_vertex(sparse=True), (WIDEST, WIDEST)),
        (lone_pair, (WIDEST, WIDEST)),
        (graphs, None),
    ],
    ids=["sparse vertex", "edge", "graph"],
)
def test_an_excerpt_with_all_neighbours_is_exact(build, fanout):
    exact, drawn = estimates(*build(), 0.5, fanout, 2)
    np.testing.assert_allclose(drawn, np.tile(exact, (2, 1)), rtol=1e-9, atol=1e-12)


def test_targets_are_drawn_from_the_whole_past_without_bias():
    process = gcl.processes.Snapshots([0, 1], **ARRAYS)
    exact, drawn = estimates(process, dense.small_gcn(), 1.5, (WIDEST, WIDEST), 3000)
    errors = drawn.std(0) / np.sqrt(3000)
    assert (abs(drawn.mean(0) - exact) < 4.5 * errors).all() and errors[0] < 0.02 * exact[0]


def test_neighbours_are_distinct_equally_likely_and_keep_the_degree():
    weights = np.array([1.0, 1, 0, 1, 1, 1, 0, 1, 1])
    star = Topology(np.arange(1, 10), np.zeros(9, int), 10)
    centre = jnp.zeros(7000, int)
    trees = jax.jit(
        lambda: Neighbours(star, jnp.array([weights])).sample(centre, centre, (3,), KEY)
    )()
    children = np.sort(trees.vertices[:, 1:], axis=1)
    assert (np.diff(children) > 0).all()
    np.testing.assert_allclose(np.bincount(children.ravel())[1:] / 7000, weights * 3 / 7, atol=0.02)
    np.testing.assert_allclose(trees.phi[:, :3].sum(1), 7)


@jax.jit
def packed(ends, n_node, n_edge, chosen):
    sizes = Sizes(3, 1, 4), Sizes(3, 1, 4)
    runs, source = (Runs.of(n_node, chosen), Runs.of(n_edge, chosen)), Topology(*ends, 20)
    return pack(ends, *runs, (8, 9), sizes, source)


@given(st.integers(0, 10**6))
def test_packing_copies_the_graphs_that_fit(seed):
    rng = np.random.default_rng(seed)
    n_node, n_edge, chosen = (
        rng.integers(1, 5, 5),
        rng.multinomial(12, [0.2] * 5),
        rng.integers(0, 5, 3),
    )
    home = np.arange(5).repeat(n_edge)
    ends = (n_node.cumsum() - n_node)[home] + rng.integers(0, n_node[home], (2, 12))
    found = jax.device_get(packed(ends, n_node, n_edge, chosen))
    fit = (n_node[chosen].cumsum() <= 8) & (n_edge[chosen].cumsum() <= 9)
    edges = [e for graph in chosen[fit] for e in np.flatnonzero(home == graph)]
    assert (found.fit == fit).all() and found.edges[found.edges >= 0].tolist() == edges
    for copied, original in zip(
        (found.topology.senders, found.topology.receivers), ends, strict=True
    ):
        assert found.vertices[copied].tolist() == [*original[edges], *[-1] * (9 - len(edges))]
    pattern = found.topology.pattern
    for order, rows, _, starts in (pattern.by_row, pattern.by_column):
        assert sorted(order) == list(range(18)) and (np.diff(rows) >= 0).all()
        assert (starts == np.searchsorted(rows, np.arange(10))).all()
    owner = found.topology.targets.owner
    assert (owner[found.topology.senders] == owner[found.topology.receivers]).all()


def test_the_game_learns_from_sampled_neighbours():
    process = gcl.processes.DriftingSBM(vertices=60, horizon=2.0, key=KEY)
    model = gcl.models.GCN(process.features, [8], process.outputs, key=KEY)
    solver = gcl.Stackelberg("adam", 40, learning_rate=0.03, batch_size=8, fanout=[2, 2])
    solution = gcl.solve(process, model, policy=gcl.Game(), solver=solver, rtol=1e-2)
    assert solution.loss[-1] < 0.7 * solution.loss[0]


def test_a_fanout_that_does_not_fit_is_refused():
    with pytest.raises(gcl.InputError, match="give batch_size"):
        gcl.Stackelberg(fanout=[2])
    with pytest.raises(gcl.InputError, match="model's 2 hops"):
        gcl.solve(*lone_vertex(), solver=gcl.Stackelberg(batch_size=2, fanout=[2]))
