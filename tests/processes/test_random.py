import jax
import numpy as np
import pytest

from gcl_dyn._arrays import stream
from gcl_dyn.processes._random import normal, uniform


@pytest.mark.parametrize("double", [False, True])
def test_draws_are_those_of_jax_whether_or_not_the_key_is_known(double):
    with jax.enable_x64(double):
        key, shape = jax.random.key(7), (3, 1500)
        known = uniform(key, "edges", *shape)
        assert isinstance(known, np.ndarray)
        np.testing.assert_array_equal(known, jax.random.uniform(stream(key, "edges"), shape))
        np.testing.assert_array_equal(known, jax.jit(lambda k: uniform(k, "edges", *shape))(key))
        expected = jax.random.normal(stream(key, "edges"), shape)
        np.testing.assert_array_equal(jax.jit(normal)(known), expected)
