import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn import InputError
from gcl_dyn.processes import ClassIncremental, Snapshots
from gcl_dyn.processes.transforms import EdgeSwitching, RandomisedResponse
from tests.processes.helpers import KEY, adjacency, frames, random_graph, static


def matrices(process, times=(0,)):
    return adjacency(process, frames(process, times))


@given(st.integers(0, 2**31 - 1), st.floats(0, 8))
def test_switching_keeps_degrees_and_a_simple_graph(seed, switches):
    process = static(12, 30)
    (before,) = matrices(process)
    (after,) = matrices(EdgeSwitching(switches).wrap(process, key=jax.random.key(seed)))
    np.testing.assert_array_equal(after.sum(0), before.sum(0))
    np.testing.assert_array_equal(after, after.T)
    assert after.max() == 1 and after.trace() == 0
    assert (before > after).sum() / 2 <= 2 * round(30 * switches)


def test_switching_forgets_the_old_edges():
    process = static(200, 600)
    before, after = matrices(process), matrices(EdgeSwitching(5).wrap(process, key=KEY))
    assert (before * after).sum() / before.sum() < 0.08


def test_switching_keeps_in_and_out_degrees_at_all_times_as_edges_and_vertices_fade():
    rng = np.random.default_rng(0)
    senders, receivers = np.nonzero(rng.random((60, 60)) < 0.15)
    process = Snapshots(
        range(3),
        np.ones((60, 1)),
        np.zeros(60, int),
        senders,
        receivers,
        phi=rng.random((3, len(senders))) < 0.7,
        present=rng.random((3, 60)) < 0.8,
        interpolation="linear",
    )
    times, switched = [0, 0.4, 1, 1.5, 2], EdgeSwitching(5).wrap(process, key=KEY)
    before, after = (matrices(p, times) > 0 for p in (process, switched))
    for axis in (1, 2):
        np.testing.assert_array_equal(after.sum(axis), before.sum(axis))
    assert (before & after).sum() < 0.5 * before.sum()


def test_randomised_response_flips_edges_and_gaps_alike():
    process, chance = static(200, 6000), 1 / (1 + np.exp(1.5))
    (before,), (after,) = (
        matrices(process),
        matrices(RandomisedResponse(1.5).wrap(process, key=KEY)),
    )
    np.testing.assert_array_equal(after, after.T)
    assert after.max() == 1 and after.trace() == 0
    before, after = (matrix[np.triu_indices(200, 1)] for matrix in (before, after))
    found = [after[before == state].mean() for state in (0, 1)]
    np.testing.assert_allclose(found, [chance, 1 - chance], atol=0.015)


def test_a_large_budget_releases_each_task_as_it_is():
    process = ClassIncremental(random_graph(30, 90), key=KEY)
    released = RandomisedResponse(50).wrap(process, key=KEY)
    np.testing.assert_array_equal(matrices(released, [0, 1]), matrices(process, [0, 1]))


def test_bad_input():
    with pytest.raises(InputError, match=r"would need [\d,.]+ GB"):
        RandomisedResponse(0).wrap(
            Snapshots([0], np.ones((10**6, 1)), [0] * 10**6, [], []), key=KEY
        )
    process = static()
    with pytest.raises(InputError, match="cannot run under jit or vmap"):
        jax.jit(lambda key: EdgeSwitching().wrap(process, key=key))(KEY)
