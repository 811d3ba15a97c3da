import itertools

import jax
import jraph
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import gcl_dyn
from gcl_dyn import models
from gcl_dyn.processes import (
    ClassIncremental,
    ClassStream,
    DomainIncremental,
    Static,
    TaskIncremental,
    TimeIncremental,
    transforms,
)
from tests.processes.helpers import KEY, OTHER, adjacency, frames, random_graph, same
from tests.processes.tasks.helpers import (
    DATA,
    LEVELS,
    TASK,
    at_level,
    equal,
    molecules,
    rated,
    shown,
    training_data,
)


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


@pytest.mark.parametrize("transform", [transforms.DropEdge(0), transforms.DummyVertex()])
def test_a_transformed_task_is_tested_on_the_graph_as_it_is_now(transform):
    tasks = ClassIncremental(random_graph(24, 60), between=True, key=KEY)
    frame, weights, mass = shown(transform.wrap(tasks, key=KEY), 0, 1)
    assert frame.present.all() and weights.all()
    np.testing.assert_array_equal(mass.sum(0)[:24], TASK == 0)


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
