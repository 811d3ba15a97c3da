import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from gcl_dyn._sorting import distinct, grouped, sort_order

LARGEST = 2**63 - 1


@given(st.lists(st.integers(0, 5) | st.integers(0, LARGEST) | st.just(2**62), max_size=300))
@example([])
@example([LARGEST, 1, LARGEST - 1, 1, LARGEST] * 30)
def test_sorting_and_grouping_agree_with_numpy(keys):
    keys = np.array(keys, np.int64)
    np.testing.assert_array_equal(sort_order(keys), np.argsort(keys, stable=True))
    np.testing.assert_array_equal(distinct(keys, keys[::2]), np.unique(keys))
    for ours, theirs in zip(grouped(keys), np.unique(keys, True, True), strict=True):
        np.testing.assert_array_equal(ours, theirs)
