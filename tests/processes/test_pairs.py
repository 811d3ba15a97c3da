import jax
import numpy as np
import pytest

from gcl_dyn.processes._pairs import _HOST_SORT, sort_pairs


@pytest.mark.parametrize("size", [300, _HOST_SORT])
def test_pairs_sort_alike_on_the_device_and_the_host(size):
    low, high = np.random.default_rng(0).integers(0, int(size**0.5), (2, 2, size), np.int32)
    orders, firsts = jax.device_get(jax.jit(jax.vmap(sort_pairs))(low, high))
    for a, b, order, first in zip(low, high, orders, firsts, strict=True):
        np.testing.assert_array_equal(order, np.lexsort((b, a)))
        distinct = np.unique(np.stack([a, b]), axis=1, return_index=True)[1]
        np.testing.assert_array_equal(order[first], distinct)


def test_only_a_cpu_sorts_on_the_host():
    ends = jax.ShapeDtypeStruct((_HOST_SORT,), "int32")
    module = jax.export.export(jax.jit(sort_pairs), platforms=["cuda", "tpu"])(ends, ends)
    assert "stablehlo.sort" in module.mlir_module()  # a callback would not have exported
