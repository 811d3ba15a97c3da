import random

import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn import InputError
from gcl_dyn.processes import ForestFire, PreferentialAttachment, describe
from gcl_dyn.processes._generators._attachment import forest_fire, link_counts, preferential
from tests.processes.helpers import KEY, frames


def network(links):
    return nx.Graph(np.asarray(links).tolist())


@given(st.integers(3, 40), st.floats(0, 0.9), st.floats(0, 1), st.floats(1, 2), st.integers(0, 99))
def test_links_go_to_distinct_older_vertices(vertices, chance, closure, exponent, seed):
    counts = link_counts(vertices, 2 + chance * (vertices - 3), exponent)
    attached = preferential(random.Random(seed), counts, closure)
    np.testing.assert_array_equal(np.bincount(attached[:, 0]), counts)
    for links in (attached, forest_fire(random.Random(seed), vertices, chance, chance, None)):
        assert (links[:, 0] > links[:, 1]).all()
        assert network(links).number_of_edges() == len(links)
        assert len(network(links)) == vertices and nx.is_connected(network(links))


def test_a_fire_that_never_spreads_leaves_a_tree():
    assert nx.is_tree(network(forest_fire(random.Random(0), 300, 0, 0, None)))


def test_a_fire_spreads_forward_and_backward_with_their_own_chances():
    # The third vertex lands on 1, which links to 0, or on 0, which 1 links to.
    rng, spread = random.Random(0), {0: [], 1: []}
    for _ in range(4000):
        links = forest_fire(rng, 3, 0.6, 0.2, None)
        spread[links[1, 1]].append(len(links) == 3)
    np.testing.assert_allclose([np.mean(spread[1]), np.mean(spread[0])], [0.6, 0.2], atol=0.035)


def test_attachment_is_in_proportion_to_degree():
    # With one link each, 2/3 of the vertices end as leaves; uniform attachment would leave 1/2.
    links = preferential(random.Random(0), link_counts(5000, 2, 1), 0)
    assert (np.bincount(links.ravel()) == 1).mean() == pytest.approx(2 / 3, abs=0.02)


def test_every_closing_link_adds_a_triangle():
    counts = link_counts(500, 6, 1)
    closed, unclosed = (preferential(random.Random(0), counts, closure) for closure in (1, 0))
    graph = nx.Graph()
    for newer, older in closed.tolist():
        assert newer not in graph or nx.common_neighbors(graph, newer, older)
        graph.add_edge(newer, older)
    assert nx.average_clustering(graph) > 5 * nx.average_clustering(network(unclosed))


@pytest.mark.parametrize("exponent", [1.0, 1.4])
def test_preferential_attachment_densifies_as_asked(exponent):
    found = describe(PreferentialAttachment(2000, exponent=exponent, key=KEY))
    assert found.densification_exponent == pytest.approx(exponent, abs=0.01)
    np.testing.assert_array_equal(found.vertices, np.arange(200, 2001, 200))
    assert found.mean_degree[-1] == pytest.approx(8, rel=0.01)


def test_a_forest_fire_densifies_and_padding_changes_nothing():
    exact, padded = (describe(ForestFire(2000, capacity=c, key=KEY)) for c in (None, 50000))
    assert exact.densification_exponent > 1.05
    np.testing.assert_array_equal(exact.edges, padded.edges)


def test_classes_are_inherited_and_show_in_the_features():
    process = ForestFire(2000, forward=0, backward=0, homophily=0.6, separation=3, key=KEY)
    assert describe(process).homophily[-1] == pytest.approx(0.6 + 0.4 / 4, abs=0.03)
    frame = frames(process, [9])
    means = frame.y[0].T @ frame.x[0] / frame.y[0].sum(0)[:, None]
    np.testing.assert_allclose(np.linalg.norm(means, axis=1), 3, atol=0.2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ForestFire(capacity=200, key=KEY), "capacity is 200, but the first"),
        (lambda: jax.jit(lambda key: ForestFire(key=key))(KEY), "give capacity"),
        (lambda: ForestFire(10**10, key=KEY), r"would need [\d,.]+ GB"),
        (lambda: PreferentialAttachment(10**7, degree=10**6, key=KEY), r"would need [\d,.]+ GB"),
        (lambda: PreferentialAttachment(exponent=3, key=KEY), "exponent must be between 1 and 2"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(InputError, match=message):
        build()
