import jax
import numpy as np
import pytest
import scipy.sparse

import gcl_dyn as gcl

KEY = jax.random.key(0)
SOLVER = gcl.Stackelberg("adam", 40, learning_rate=0.05)
MEANS = 2 * np.random.default_rng(0).normal(size=(100, 8))


def task(labels, size, seed=0, sparse=False):
    """A ring in which a vertex's neighbours share its class."""
    y, ring = np.resize(labels, size), np.arange(size)
    x = MEANS[y] + np.random.default_rng(seed).normal(size=(size, 8))
    x = scipy.sparse.csr_array(x) if sparse else x
    return gcl.graph(x, ring, (ring + len(labels)) % size, y, test=ring >= size - 4)


def network(features, outputs):
    return gcl.models.GCN(features, [8], outputs, key=KEY)


def test_it_is_the_loop_of_solve():
    graphs, model = [task([0, 1], 12), task([2, 3], 14, 1)], network(8, 4)
    options = dict(solver=SOLVER, replay=gcl.Balanced(8))  # it holds every training vertex
    online = gcl.Online(model, **options)
    for graph in graphs:
        online.learn(graph)
    solution = gcl.solve(gcl.processes.Snapshots.from_graphs(graphs), model, **options)
    expected = gcl.predict(solution.model(), graphs[0])
    np.testing.assert_allclose(online.predict(graphs[0]), expected, atol=1e-7)
    with pytest.raises(gcl.InputError, match="has 4 outputs, and the labels need 6"):
        online.learn(task([7, 8], 12))


def test_it_grows_to_new_classes_and_sizes_and_resumes(tmp_path):
    tasks = [task([70, 7], 20, sparse=True), task([3, 42], 24, 1, True), task([3, 7], 30, 2, True)]
    online = gcl.Online(network, solver=SOLVER)
    online.learn(tasks[0])
    assert online.predict(tasks[1]).shape == (24, 2)
    online.learn(tasks[1])
    assert online.classes.tolist() == [7, 70, 3, 42]
    for graph in tasks[:2]:
        assert (online.classify(graph) == graph.nodes["y"]).mean() > 0.9

    online.save(tmp_path / "learner.npz")
    loaded = gcl.Online(network, solver=SOLVER)
    loaded.load(tmp_path / "learner.npz")
    assert (loaded.predict(tasks[0]) == online.predict(tasks[0])).all()
    unseen = tasks[2]._replace(
        nodes=tasks[2].nodes | dict(y=np.append(tasks[2].nodes["y"][:-4], [9] * 4))
    )
    loaded.learn(unseen)
    online.learn(tasks[2])
    assert (loaded.predict(tasks[0]) == online.predict(tasks[0])).all() and loaded.tasks == 3

    with pytest.raises(gcl.InputError, match="features is 3, but was 8"):
        online.learn(gcl.graph(np.ones((2, 3)), [0], [1], [0, 1]))
    other = gcl.Online(network, solver=SOLVER, replay=gcl.Balanced(3))
    other.load(tmp_path / "learner.npz")
    with pytest.raises(gcl.InputError, match="other settings"):
        other.learn(tasks[2])


def test_it_learns_lists_of_graphs():
    def labelled(label, size):
        return task([label], size, size)._replace(globals=dict(y=np.array([label])))

    def classifier(features, outputs):
        return gcl.models.GraphHead(network(features, 8), outputs, key=KEY)

    online = gcl.Online(classifier, solver=SOLVER, replay=gcl.Balanced(1))
    online.learn([labelled(5, 6), labelled(5, 7), labelled(5, 5)])
    online.learn([labelled(1, 8), labelled(1, 5), labelled(1, 6)])
    assert online.classify([task([1], 7, 9), task([5], 8, 9)]).tolist() == [1, 5]


def test_it_learns_edges():
    def classifier(features, outputs):
        return gcl.models.EdgeHead(network(features, 4), outputs, key=KEY)

    graph, online = task([0, 1], 12), gcl.Online(classifier, gcl.Cost(memory="none"), solver=SOLVER)
    online.learn(graph, edge_y=graph.nodes["y"] + 5)
    assert online.classify(graph, senders=[0, 1], receivers=[2, 3]).tolist() == [5, 6]
    with pytest.raises(gcl.InputError, match="not name a column"):
        online.learn(graph, edge_y=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(model=gcl.models.GCN), "function such as"),
        (dict(model=network(3, 2)), "takes 3 features"),
        (dict(model=network, cost=gcl.Cost(), penalty=gcl.EWC()), "penalty alone"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(gcl.InputError, match=message):
        gcl.Online(**arguments).learn(task([0, 1], 12))
