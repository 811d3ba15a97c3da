import numpy as np
import pytest
import scipy.linalg

from gcl_dyn import InputError
from gcl_dyn.processes import Abrupt, Arrivals, MarkovEdges
from tests.processes.helpers import KEY, frames, sbm, static


@pytest.fixture(scope="module")
def large():
    return static(5000, 10000, horizon=20.0)


def test_edges_follow_the_two_state_chain(large):
    alive = frames(MarkovEdges(large, 0.3, 0.1, key=KEY), range(0, 20, 2)).phi
    np.testing.assert_array_equal(*np.split(alive, 2, axis=1))
    np.testing.assert_allclose(alive.mean(1), 0.75, atol=0.015)
    for lag in (1, 3):
        expected = scipy.linalg.expm(2 * lag * np.array([[-0.3, 0.3], [0.1, -0.1]]))[:, 1]
        found = [alive[lag:][alive[:-lag] == state].mean() for state in (0, 1)]
        np.testing.assert_allclose(found, expected, atol=0.015)


def test_edges_relax_from_the_initial_share_and_stay_at_zero_rates(large):
    times = np.arange(0, 20, 2)
    alive = frames(MarkovEdges(large, 0.2, 0, initial=0, key=KEY), times).phi
    np.testing.assert_allclose(alive.mean(1), 1 - np.exp(-0.2 * times), atol=0.015)
    assert frames(MarkovEdges(large, 0, 0, key=KEY), times).phi.all()


def test_vertices_arrive_uniformly_and_leave_once_at_the_given_rate(large):
    times = np.arange(0, 20, 2)
    present = frames(Arrivals(large, 0.4, 0.1, key=KEY), times).present
    survival = np.exp(-0.1 * times)
    expected = 0.4 * survival + 0.6 / 20 * (1 - survival) / 0.1
    np.testing.assert_allclose(present.mean(1), expected, atol=0.02)
    assert (np.diff(present, axis=0, prepend=0) > 0).sum(0).max() == 1


def test_linear_interpolation_joins_the_held_states_and_other_sources_stay_paired():
    held, joined = (Arrivals(sbm(), pieces=4, interpolation=i, key=KEY) for i in ("hold", "linear"))
    times = [0.5, 0.75, 1]
    plain, held, joined = (frames(process, times) for process in (sbm(), held, joined))
    start, _, end = held.present / plain.present
    assert (start != end).any()
    np.testing.assert_allclose(joined.present / plain.present, [start, (start + end) / 2, end])
    np.testing.assert_array_equal(joined.x, plain.x)


def test_breakpoints_that_differ_by_rounding_merge():
    process = Arrivals(Abrupt(sbm(), [0.6, 0.7]), key=KEY)  # its own grid has 3 * 0.2
    assert process.pieces == 11 and 0.6 in process.breakpoints


def test_bad_input(large):
    with pytest.raises(InputError, match="birth must be at least 0"):
        MarkovEdges(large, -1, key=KEY)
    with pytest.raises(InputError, match=r"would need [\d,.]+ GB"):
        MarkovEdges(static(5000, 10000), pieces=10**11, key=KEY)
