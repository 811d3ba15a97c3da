import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import gcl_dyn
from gcl_dyn import InputError, models
from gcl_dyn.datasets import labelled_graph
from gcl_dyn.graphs import SPLITS, SparseMatrix, dense
from gcl_dyn.processes import (
    ClassIncremental,
    ClassStream,
    DomainIncremental,
    Static,
    TaskIncremental,
    TimeIncremental,
)
from tests.processes.helpers import KEY, OTHER, adjacency, frames, random_graph, same

LEVELS = ("vertex", "edge", "graph")
TASK = np.arange(24) % 4 // 2


def test_a_task_is_the_subgraph_of_its_classes():
    labels = np.arange(60) % 6 - 1  # unlabelled vertices, and a class left over
    graph = random_graph(60, 300, y=labels)
    process, whole = ClassIncremental(graph, key=KEY), Static(graph)
    ids, stacked = np.asarray(process.vertex_ids), frames(process, [0, 1])
    assert process.breakpoints.tolist() == [0, 1, 2] and process.outputs == 4
    np.testing.assert_array_equal(ids, np.flatnonzero((labels >= 0) & (labels < 4)))
    np.testing.assert_array_equal(stacked.x[0], graph.nodes["x"][ids])
    np.testing.assert_array_equal(stacked.y[0].argmax(1), labels[ids])
    matrix = adjacency(whole, frames(whole, [0]))[0][np.ix_(ids, ids)]
    for task, found in enumerate(adjacency(process, stacked)):
        inside = labels[ids] // 2 == task
        np.testing.assert_array_equal(stacked.present[task], inside)
        np.testing.assert_array_equal(found, matrix * np.outer(inside, inside))
        np.testing.assert_array_equal(process.classes_in(task), np.arange(4) // 2 == task)


def test_a_random_split_divides_each_class_and_depends_on_the_key():
    graph = random_graph(40, 60)
    first, second = (ClassIncremental(graph, 2, (0.5, 0.2, 0.3), key=k).whole for k in (KEY, OTHER))
    masks = np.array([first.train, first.validation, first.test])
    np.testing.assert_array_equal(masks.sum(0), 1)
    np.testing.assert_array_equal(masks @ np.asarray(first.y), [[5] * 4, [2] * 4, [3] * 4])
    assert not np.array_equal(first.train, second.train)


def test_the_public_split_is_the_graphs_own():
    train, test = np.arange(12) < 4, np.arange(12) >= 8
    process = ClassIncremental(random_graph(train=train, test=test), split="public")
    np.testing.assert_array_equal([process.whole.train, process.whole.test], [train, test])
    assert process.outline.splits == ("test",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(data=random_graph(y=np.ones((12, 1)))), "need integer classes"),
        (dict(classes_per_task=5), "classes_per_task is 5, but the data have 4"),
        (dict(classes_per_task=0), "at least 1"),
        (dict(split="public"), "the graph has none"),
        (dict(split="random"), "'public' or three fractions"),
        (dict(split=(0.5, 0.2, 0.2)), "sum to 1"),
        (dict(split=(0, 0.5, 0.5)), "must be above 0"),
        (dict(key=None), "needs a key"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        ClassIncremental(**dict(data=random_graph(), key=KEY) | options)


def test_the_random_split_of_a_key_stays_as_it_is():
    whole = ClassIncremental(random_graph(20, 30), key=KEY).whole
    parts = np.asarray(whole.validation + 2 * whole.test, int)
    assert "".join(map(str, parts)) == "02020010200111200000"


def molecules(y=None, graphs=24, **about):
    """Paths of 2 to 4 vertices. Graph i is in class i % 4, which its features give away."""
    rng = np.random.default_rng(0)
    y = np.arange(graphs) % 4 if y is None else y

    def one(i, size):
        x, left = np.eye(4)[i % 4] + rng.normal(0, 0.1, (size, 4)), np.arange(size - 1)
        known = {name: values[i] for name, values in about.items()}
        return labelled_graph(x, [*left, *left + 1], [*left + 1, *left], y[i], **known)

    return [one(i, 2 + i % 3) for i in range(graphs)]


def rated(**fields):
    """The first column of `edge_x` is a rating, -3, -1, 1 or 3, and the second a time."""
    rating = np.tile(np.arange(60) % 4, 2)
    edge_x = np.column_stack([2 * rating - 3, np.tile(np.arange(60), 2), np.eye(4)[rating]])
    return random_graph(24, 60, **dict(edge_x=edge_x.astype(float)) | fields)


def at_level(level, y=None):
    """Data with four classes, or the labels `y`, as a scenario's arguments."""
    if level == "edge":
        return dict(data=rated(), edge_y=np.tile(np.arange(60) % 4, 2) if y is None else y)
    y = np.arange(24) % 4 if y is None else y
    return dict(data=random_graph(24, 60, y=y) if level == "vertex" else molecules(y))


DATA = {level: at_level(level) for level in LEVELS}


@eqx.filter_jit
def scored(process, task, after):
    frame = process.test_frame(task, after)
    weights = process.topology.weights(frame.phi, frame.present)
    return frame, weights, jnp.stack([frame.mass(process.topology, split) for split in SPLITS])


def shown(process, task, after=None):
    """The frame, the edges' weights, and the targets' weights in each split."""
    return jax.device_get(scored(process, *np.int32([task, task if after is None else after])))


def training_data(process, piece):
    """All that a piece's loss reads, by the data's own numbering."""
    frame, weights, (train, _, _) = shown(process, piece)
    ids, topology = np.asarray(process.vertex_ids), jax.device_get(process.topology)
    there, edges, targets = frame.present > 0, weights > 0, train > 0
    return (
        (ids[there], frame.x[there]),
        (ids[topology.senders[edges]], ids[topology.receivers[edges]]),
        (weights[edges], frame.edge_x[edges]),
        (np.asarray(process.target_ids)[targets], train[targets], frame.y[targets]),
    )


def equal(first, second):
    return all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second)))


def test_classes_arrive_in_the_given_order_and_a_left_over_one_may_be_kept():
    graph = random_graph(24, 60)
    process = TaskIncremental(graph, order=[3, 0, 2], left_over="keep", key=KEY)
    labels = graph.nodes["y"][np.asarray(process.vertex_ids)]
    np.testing.assert_array_equal(np.asarray(process.order)[np.argmax(process.whole.y, 1)], labels)
    np.testing.assert_array_equal(process.task, labels == 2)
    assert len(labels) == 18 and (process.pieces, process.outputs) == (2, 3)
    assert process.outline.head == process.outline.classes_at_once == 2
    dropped = ClassIncremental(graph, order=[3, 0, 2], key=KEY)
    assert dropped.order.tolist() == [3, 0] and dropped.outline.head is None


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("scenario", [ClassIncremental, DomainIncremental, ClassStream])
def test_every_key_gives_the_same_shapes(scenario, level):
    y = np.random.default_rng(0).integers(5, size=120 if level == "edge" else 24)
    keys = map(jax.random.key, range(4))
    data = at_level(level, y) | dict(order="random", between=False, normalise="standard")
    first, *others = (scenario(**data, key=key) for key in keys)
    assert any(not np.array_equal(first.order, other.order) for other in others)
    for other in others:
        assert jax.tree.structure(other) == jax.tree.structure(first)
        assert [*map(np.shape, jax.tree.leaves(other))] == [*map(np.shape, jax.tree.leaves(first))]


def test_a_random_order_shows_what_the_same_order_does_when_listed():
    drawn = ClassIncremental(random_graph(24, 60), order="random", key=OTHER)
    listed = ClassIncremental(random_graph(24, 60), order=drawn.order.tolist(), key=OTHER)
    assert drawn.topology.edges > listed.topology.edges
    assert all(equal(training_data(drawn, k), training_data(listed, k)) for k in range(2))


@pytest.mark.parametrize("future", [False, True])
def test_with_edges_between_tasks_the_graph_grows_but_labels_do_not_stay(future):
    graph = random_graph(24, 60)
    process, task = ClassIncremental(graph, between=True, future=future, key=KEY), TASK
    assert not process.outline.disjoint
    for old, now in itertools.product(range(2), repeat=2):
        frame, weights, mass = shown(process, old, now)
        there = (task <= max(old, now)) | future
        np.testing.assert_array_equal(frame.present, there)
        np.testing.assert_array_equal(weights, there[graph.senders] & there[graph.receivers])
        np.testing.assert_array_equal(mass.sum(0), task == old)


def test_a_task_of_graphs_holds_those_of_its_classes():
    graphs = molecules(np.arange(24) % 5)
    process = ClassIncremental(graphs, key=KEY)
    kept = [graph for graph in graphs if graph.globals["y"] < 4]
    batch, whole = jraph.batch_np(kept), process.graph(1.0)
    for name in ("senders", "receivers", "n_node", "n_edge"):
        np.testing.assert_array_equal(getattr(whole, name), getattr(batch, name))
    np.testing.assert_array_equal(whole.nodes["x"], batch.nodes["x"])
    np.testing.assert_array_equal(np.argmax(whole.globals["y"], 1), batch.globals["y"])
    np.testing.assert_array_equal(process.target_ids, np.flatnonzero(np.arange(24) % 5 < 4))
    frame, _, mass = shown(process, 1)
    np.testing.assert_array_equal(frame.present, np.repeat(batch.globals["y"] >= 2, batch.n_node))
    np.testing.assert_array_equal(mass @ frame.y, [[0, 0, 3, 3], [0, 0, 1, 1], [0, 0, 1, 1]])


def test_graphs_bring_their_own_split_times_and_real_labels():
    y, test = np.arange(24.0), np.arange(24) % 4 == 0
    y[1] = np.nan
    graphs = molecules(y, test=test, year=2030 - np.arange(24) // 6)
    process = TimeIncremental(graphs, [2028, 2030], "public", times="year")
    assert process.task.tolist() == [2] * 6 + [1] * 12 + [0] * 6 and not process.outline.classes
    np.testing.assert_array_equal(process.whole.y[:, 0], np.nan_to_num(y))
    np.testing.assert_array_equal(process.whole.test, test)
    np.testing.assert_array_equal(process.whole.train, ~test & ~np.isnan(y))


def test_a_column_of_edge_labels_leaves_the_inputs_and_both_directions_share_a_split():
    graph = rated()
    process = ClassIncremental(graph, edge_y=0, key=KEY)
    rating = (graph.edges["edge_x"][:, 0].astype(int) + 3) // 2
    for task in range(2):
        frame, weights, mass = shown(process, task)
        own = rating // 2 == task
        np.testing.assert_array_equal(frame.edge_x, graph.edges["edge_x"][:, 1:])
        np.testing.assert_array_equal(frame.y.argmax(1), rating)
        np.testing.assert_array_equal([weights, mass.sum(0)], [own, own])
        np.testing.assert_array_equal(np.flatnonzero(frame.present), np.unique(graph.senders[own]))
        np.testing.assert_array_equal(mass[:, :60], mass[:, 60:])
        assert mass.sum(1).tolist() == [36, 12, 12]
    np.testing.assert_array_equal(process.graph(0.0).globals["senders"], graph.senders)


def test_the_directions_of_an_edge_share_a_split_even_in_different_tasks():
    whole = ClassIncremental(**at_level("edge", np.arange(120) // 30), key=KEY).whole
    masks = np.array([whole.train, whole.validation, whole.test])
    np.testing.assert_array_equal(masks[:, :60], masks[:, 60:])
    assert masks.sum(1).tolist() == [72, 24, 24]


def test_edges_take_times_and_real_labels_from_columns_as_the_user_counts_them():
    graph = rated()
    process = TimeIncremental(graph, 3, times=1, edge_y=0, regression=True, key=KEY)
    np.testing.assert_array_equal(process.whole.y, graph.edges["edge_x"][:, :1])
    np.testing.assert_array_equal(process.whole.edge_x, graph.edges["edge_x"][:, 2:])
    np.testing.assert_array_equal(process.task, np.arange(120) % 60 // 20)
    np.testing.assert_array_equal(TimeIncremental(graph, 3, edge_y=0, key=KEY).task, process.task)
    np.testing.assert_array_equal(shown(process, 0, 1)[1], np.asarray(process.task) <= 1)


def test_domains_are_given_or_folded_from_classes():
    graph, domains = random_graph(24, 60), np.array([7, -2, 3] * 8)
    folded = DomainIncremental(graph, key=KEY)
    np.testing.assert_array_equal(folded.whole.y, np.eye(2)[np.arange(24) % 2])
    np.testing.assert_array_equal(folded.task, TASK)
    x = scipy.sparse.coo_array(np.column_stack([domains, graph.nodes["x"]]))
    given = DomainIncremental(graph, domains, key=KEY)
    assert given.task.tolist() == [2, 0, 1] * 8 and given.outputs == 4
    assert same(given, DomainIncremental(random_graph(24, 60, x=x), 0, key=KEY))


def test_equal_times_stay_together_and_unlabelled_vertices_stay_in_the_graph():
    y, times = np.where(np.arange(24) % 2, -1, 0), np.minimum(np.arange(24), 6) * 1e-3 + 1e9
    process = TimeIncremental(random_graph(24, 60, y=y), 2, times=times, key=KEY)
    assert process.task.tolist() == [0] * 6 + [1] * 18
    frame, _, mass = shown(process, 1)
    assert frame.present.all() and np.flatnonzero(mass.sum(0)).tolist() == [*range(6, 24, 2)]


def test_in_a_stream_each_class_rises_and_falls():
    y = np.arange(40_000) % 4
    process = ClassStream(gcl_dyn.graph(y[:, None], [], [], y), 16, key=KEY)
    shares = np.histogram2d(np.asarray(process.task), y, (np.arange(17), np.arange(5)))[0] / 2500
    times, peaks = (np.arange(16) + 0.5) / 4, np.arange(4) + 0.5
    hats = np.stack([np.interp(times, peaks, row) for row in np.eye(4)], axis=1)
    np.testing.assert_allclose(shares, hats, atol=0.06)


@pytest.mark.parametrize("level", LEVELS)
@settings(max_examples=15, deadline=None, derandomize=True)
@given(pieces=st.integers(1, 12), overlap=st.floats(0.01, 8), seed=st.integers(0, 99))
def test_a_stream_has_each_target_once_and_bounds_its_classes(level, pieces, overlap, seed):
    process = ClassStream(**DATA[level], pieces=pieces, overlap=overlap, key=jax.random.key(seed))
    task, y = np.asarray(process.task), np.asarray(process.whole.y)
    assert process.target_ids.tolist() == [*range(120 if level == "edge" else 24)]
    assert 0 <= task.min() <= task.max() < process.pieces == pieces
    assert max(y[task == k].any(0).sum() for k in task) <= process.outline.classes_at_once
    assert process.outline.disjoint == (level == "graph")


def features(x, how):
    process = ClassIncremental(random_graph(24, 60, x=x), normalise=how, key=KEY)
    first = (np.asarray(process.whole.train) > 0) & (TASK == 0)
    return process.whole.x, first


@pytest.mark.parametrize("sparse", [False, True])
def test_features_are_normalised(sparse):
    rng = np.random.default_rng(0)
    x = np.pad(rng.integers(-3, 4, (24, 5)) * (np.arange(24) != 3)[:, None], ((0, 0), (0, 123)))
    x = x + 0.1 * (np.arange(128) == 5) * (TASK == 0)[:, None]  # constant in the first task
    x[3] = 0
    given = scipy.sparse.csr_array(x) if sparse else x
    rows, _ = features(given, "rows")
    assert isinstance(rows, SparseMatrix)
    np.testing.assert_allclose(dense(rows) * np.linalg.norm(x, axis=1)[:, None], x, atol=1e-12)
    standard, first = features(given, "standard")
    assert isinstance(standard, SparseMatrix) or not sparse
    spread = np.append(x[first, :5].std(0), np.ones(123))
    expected = (x - (0 if sparse else x[first].mean(0))) / spread
    np.testing.assert_allclose(dense(standard), expected, atol=1e-12)


@pytest.mark.parametrize("level", ["edge", "graph"])
def test_other_levels_are_standardised_by_the_vertices_of_the_first_training_targets(level):
    process = ClassIncremental(**DATA[level], normalise="standard", key=KEY)
    frame, _, (train, _, _) = shown(process, 0)
    targets = jax.device_get(process.topology.targets)
    own = np.unique(targets.senders[train > 0]) if level == "edge" else train[targets.owner] > 0
    np.testing.assert_allclose(frame.x[own].mean(0), 0, atol=1e-12)
    np.testing.assert_allclose(frame.x[own].std(0), 1)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("scenario", [ClassIncremental, DomainIncremental, TimeIncremental])
def test_a_later_task_does_not_change_an_earlier_one(scenario, level):
    options = dict(normalise="standard", between=level != "graph", key=KEY)
    options |= dict(tasks=2) if scenario is TimeIncremental else {}
    process = scenario(**DATA[level], **options)
    later = np.asarray(process.task) == 1
    y = np.arange(len(later)) % 4
    other = at_level(level, np.where(later, np.minimum(y + (np.arange(len(y)) < 20), 3), y))
    if level == "graph":
        for graph in itertools.compress(other["data"], later):
            graph.nodes["x"] += 1
    else:
        graph, absent = other["data"], shown(process, 0)[0].present == 0
        graph.nodes["x"][absent] += 1
        graph.edges["phi"][shown(process, 0)[1] == 0] += 1
    changed = scenario(**other, **options)
    assert equal(training_data(process, 0), training_data(changed, 0))
    assert not equal(training_data(process, 1), training_data(changed, 1))


@pytest.mark.parametrize("level", LEVELS)
def test_held_out_labels_change_no_training_data(level):
    options = dict(tasks=2, normalise="standard", key=KEY)
    process = TimeIncremental(**DATA[level], **options)
    y, train = np.argmax(process.whole.y, 1), np.asarray(process.whole.train) > 0
    changed = TimeIncremental(**at_level(level, np.where(train, y, 3 - y)), **options)
    assert not same(process.whole.y, changed.whole.y)
    assert all(equal(training_data(process, k), training_data(changed, k)) for k in range(2))


def learnt(process, model):
    solver = gcl_dyn.Stackelberg(descent_steps=60, learning_rate=0.05)
    return gcl_dyn.solve(process, model, solver=solver)


def test_vertices_are_learnt_with_their_task_known():
    graph = random_graph(24, 60, x=np.eye(4)[np.arange(24) % 4], phi=np.full(120, 0.02))
    process = TaskIncremental(graph, between=True, key=KEY)
    solution = learnt(process, models.SGC(4, 4, 1, init="zeros"))
    np.testing.assert_array_equal(solution.performance(), [[1, 0.5], [1, 1]])


@pytest.mark.parametrize("level", ["edge", "graph"])
def test_edges_and_graphs_are_learnt(level):
    encoder = models.SGC(4, 4, 1, key=KEY)
    if level == "edge":
        graph = rated(x=np.zeros((24, 4)), edge_x=np.eye(4)[np.arange(120) % 4])
        process = ClassIncremental(graph, edge_y=np.arange(120) % 4, key=KEY)
        model = models.EdgeHead(encoder, 4, edge_features=4, key=KEY)
    else:
        process = ClassIncremental(molecules(), key=KEY)
        model = models.GraphHead(encoder, 4, key=KEY)
    matrix = learnt(process, model).to_xarray()["performance"]
    np.testing.assert_array_equal(matrix, [[1, 0], [1, 1]])


def broken(**fields):
    first, second = molecules(graphs=2)
    return [first, second._replace(**fields)]


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (ClassIncremental, dict(data="cora"), "a graph or a list of graphs; got str"),
        (ClassIncremental, dict(data=[]), "empty list"),
        (ClassIncremental, dict(data=[1]), "Item 0 of data is no graph"),
        (ClassIncremental, dict(data=[random_graph()]), "Graph 0 has no 'y' in its globals"),
        (ClassIncremental, dict(data=broken(senders=np.arange(4))), "Graph 1 has senders outside"),
        (ClassIncremental, dict(data=broken(senders=np.arange(3))), "differ in length"),
        (ClassIncremental, dict(data=broken(nodes=dict(x=np.ones((3, 5))))), "Graph 1 has x of"),
        (ClassIncremental, dict(data=broken(globals=dict(y=-2))), r"globals: .* y\[1\] is -2"),
        (ClassIncremental, dict(data=molecules(), between=True), "no edge joins two"),
        (ClassIncremental, dict(data=molecules(), edge_y=0), "the data are a list"),
        (ClassIncremental, dict(data=random_graph(y=np.full(12, -1))), "given as edge_y"),
        (ClassIncremental, dict(future=True), "future needs between"),
        (ClassIncremental, dict(order="size"), "order must be one of"),
        (ClassIncremental, dict(order=[0, 0]), "distinct classes from 0 to 3"),
        (ClassIncremental, dict(order=[0, 4]), "distinct classes from 0 to 3"),
        (ClassIncremental, dict(order="random", key=None), "random order needs a key"),
        (ClassIncremental, dict(left_over="merge"), "left_over must be one of"),
        (ClassIncremental, dict(normalise="l2"), "normalise must be one of"),
        (ClassIncremental, dict(edge_y=0), "column 0, but edge_x has 0"),
        (ClassIncremental, dict(edge_y=[0, 1]), "each of the 40 edges"),
        (ClassIncremental, dict(data=rated(), edge_y=0, split="public"), "edges have none"),
        (TimeIncremental, dict(data=rated(edge_x=np.ones((120, 1)) / 2), edge_y=0), "regression"),
        (TimeIncremental, dict(data=rated(), edge_y=0, times=0), "both column 0"),
        (TimeIncremental, dict(regression=True), "regression applies to edge_y"),
        (TimeIncremental, dict(times=[1, 2]), "one number for each vertex, 12 in all"),
        (TimeIncremental, dict(times=[np.nan] * 12), "times must be finite"),
        (TimeIncremental, dict(times=[1] * 12), "leaves task 0 empty"),
        (TimeIncremental, dict(tasks=[6, 99]), "leaves task 2 empty"),
        (TimeIncremental, dict(data=molecules(), times=0), "a key of the graphs' globals"),
        (DomainIncremental, dict(classes_per_task=1), "at least 2"),
        (DomainIncremental, dict(domains=0, order="random"), "apply without domains"),
        (ClassStream, dict(overlap=0), "overlap must be above 0"),
        (ClassStream, dict(pieces=10**9), "the limit is 100,000"),
    ],
)
def test_bad_data_and_settings(scenario, options, message):
    with pytest.raises(InputError, match=message):
        scenario(**dict(data=random_graph(), key=KEY) | options)


def test_a_graph_takes_one_class():
    with pytest.raises(InputError, match="one integer class"):
        labelled_graph(np.ones((2, 1)), [0], [1], [0, 1])
