import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn import InputError
from gcl_dyn.datasets import from_networkx, from_pyg, from_scipy, read_table


def matrix(graph):
    entries = graph.edges["phi"], (graph.senders, graph.receivers)
    return scipy.sparse.coo_array(entries, (graph.n_node[0],) * 2).toarray()


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_scipy(seed, density):
    adjacency = scipy.sparse.random_array((6, 6), density=density, random_state=seed)
    dense = adjacency.toarray() * (1 - np.eye(6))
    np.testing.assert_array_equal(matrix(from_scipy(adjacency, directed=True)), dense)
    np.testing.assert_array_equal(matrix(from_scipy(adjacency)), np.maximum(dense, dense.T))


def test_networkx():
    club = nx.karate_club_graph()
    graph = from_networkx(club, label="club")
    np.testing.assert_array_equal(matrix(graph), nx.to_numpy_array(club))
    assert graph.nodes["y"].tolist() == [club.nodes[v]["club"] == "Officer" for v in club]
    np.testing.assert_allclose(graph.nodes["x"][:, 0], np.log1p([d for _, d in club.degree]))
    with pytest.raises(InputError, match="age"):
        from_networkx(club, features="age")


def test_networkx_with_times():
    network = nx.MultiGraph([("b", "a", dict(t=2)), ("a", "b", dict(t=1, weight=3))])
    nx.set_node_attributes(network, dict(a=[1, 2], b=[3, 4]), "position")
    stream = from_networkx(network, features="position", time="t")
    assert (stream.ids.tolist(), stream.weights.tolist()) == (["a", "b"], [3, 1])
    assert stream.features.values.tolist() == [[1, 2], [3, 4]]


def test_pandas():
    edges = pd.DataFrame(
        dict(a=["x", "y"], b=["y", "z"]), pd.date_range("2024", periods=2, name="t")
    )
    stream = read_table(edges, source="a", target="b")
    assert stream.dated and np.diff(stream.times) == 86400
    assert stream.ids.tolist() == ["x", "y", "z"]


def test_pyg():
    data = pytest.importorskip("torch_geometric.data")
    tensor = pytest.importorskip("torch").tensor
    base = dict(x=tensor([[1.0], [2], [3]]), edge_index=tensor([[0, 1], [1, 2]]))
    graph = from_pyg(data.Data(**base, y=tensor([0, 1, 1]), test_mask=tensor([True, False, False])))
    assert matrix(graph).tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert graph.nodes["train"].tolist() == [False, True, True]
    members = [data.Data(**base, y=tensor([label])) for label in (1, 0)]
    for several in (members, data.Batch.from_data_list(members)):
        assert [graph.globals["y"].tolist() for graph in from_pyg(several)] == [[1], [0]]
    events = data.TemporalData(src=tensor([5, 6]), dst=tensor([6, 7]), t=tensor([2, 1]))
    assert from_pyg(events).ids.tolist() == [6, 7, 5]
