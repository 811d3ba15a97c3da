import numpy as np

from gcl_dyn.processes import (
    ClassIncremental,
    TimeIncremental,
)
from tests.processes.helpers import KEY, OTHER, random_graph
from tests.processes.tasks.helpers import at_level, molecules, rated, shown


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


def test_the_random_split_of_a_key_stays_as_it_is():
    whole = ClassIncremental(random_graph(20, 30), key=KEY).whole
    parts = np.asarray(whole.validation + 2 * whole.test, int)
    assert "".join(map(str, parts)) == "02020010200111200000"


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
