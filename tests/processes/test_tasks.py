import numpy as np
import pytest

from gcl_dyn import InputError
from gcl_dyn.processes import ClassIncremental, Static
from tests.processes.helpers import KEY, OTHER, adjacency, frames, random_graph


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
