import networkx as nx
import numpy as np
import pytest
import scipy.spatial
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn import InputError
from gcl_dyn.processes import Recurring, Snapshots, describe, time_curve
from tests.processes.helpers import adjacency, frames, random_graph, sbm, static


def test_counts_agree_with_networkx():
    graphs = [random_graph(15, 20), random_graph(30, 80)]
    found = describe(Snapshots.from_graphs(graphs))
    for k, graph in enumerate(graphs):
        network = nx.empty_graph(len(graph.nodes["y"]))
        network.add_edges_from(zip(graph.senders, graph.receivers, strict=True))
        degrees = [degree for _, degree in network.degree]
        assert (found.vertices[k], found.edges[k]) == (len(network), network.number_of_edges())
        assert found.mean_degree[k] == pytest.approx(np.mean(degrees))
        quantiles = np.quantile(degrees, np.linspace(0, 1, 5), method="inverted_cdf")
        np.testing.assert_array_equal(found.degree_quantiles[k], quantiles)
        assert found.homophily[k] == pytest.approx(
            np.mean([u % 4 == v % 4 for u, v in network.edges])
        )
    assert found.densification_exponent == pytest.approx(2)


def test_real_targets_give_the_correlation_across_edges():
    y = np.random.default_rng(0).normal(size=(12, 1))
    graph, found = random_graph(), describe(static(y=y))
    assert found.homophily[0] == pytest.approx(
        np.corrcoef(y[graph.senders, 0], y[graph.receivers, 0])[0, 1]
    )
    assert np.isnan(found.densification_exponent)


def test_loops_repeats_weights_and_absence():
    edges = dict(senders=[0, 0, 1, 1], receivers=[0, 1, 0, 2], phi=[1, 5, 2, 0.25])
    process = Snapshots([0, 1], np.ones((3, 1)), [0, 0, -1], present=[[1] * 3, [0] * 3], **edges)
    assert [describe(process, threshold=t).edges[0] for t in (None, 0, 0.5)] == [1.25, 2, 1]
    np.testing.assert_array_equal(describe(process).homophily, [1, np.nan])
    np.testing.assert_array_equal(describe(process).mean_degree, [2.5 / 3, np.nan])


@given(st.integers(0, 2**32 - 1))
def test_a_time_curve_reproduces_points_in_a_plane(seed):
    points = np.random.default_rng(seed).normal(size=(6, 2))
    process = Snapshots(range(6), points[:, None], [0], [], [])
    curve = time_curve(process, distance="features")
    np.testing.assert_allclose(*map(scipy.spatial.distance.pdist, (curve.points, points)))
    assert curve.explained == pytest.approx(1)


def test_edge_distances_are_those_of_adjacency_matrices_and_a_recurrence_coincides():
    process, times = Recurring(sbm(edge_drift=1), 2), [0.5, 1.5, 2.5, 4.0]
    matrices = adjacency(process, frames(process, times)).reshape(4, -1)
    expected = scipy.spatial.distance.cdist(matrices, matrices)
    np.testing.assert_allclose(time_curve(process, times, "edges").distances, expected, atol=1e-12)
    points = time_curve(process, times).points
    np.testing.assert_allclose(points[0], points[2], atol=1e-7)
    assert np.linalg.norm(points[0] - points[1]) > 0.1


def test_any_distance_and_a_process_that_stands_still():
    process = Snapshots(range(3), np.reshape([0.0, 1, 4], (3, 1, 1)), [0], [], [])
    curve = time_curve(process, distance=lambda a, b: abs(a.nodes["x"] - b.nodes["x"]).item())
    np.testing.assert_allclose(np.diff(curve.points[:, 0]), [1, 3])
    np.testing.assert_array_equal(time_curve(static()).points, [[0, 0]])


def test_bad_input():
    with pytest.raises(InputError, match=r"times must lie in \[0, 2\]"):
        describe(sbm(), [1, 3])
    with pytest.raises(InputError, match="would need"):
        time_curve(sbm(), 10**6)
