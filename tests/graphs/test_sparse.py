import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn.graphs import Pattern, SparseMatrix, Topology
from tests import dense

COLUMNS = np.arange(12) % 5


def sparse_product(values, x, rows):
    return SparseMatrix(values, Pattern.of(rows, COLUMNS, (4, 5))) @ x


def dense_product(values, x, rows):
    return jnp.zeros((4, 5)).at[rows, COLUMNS].add(values) @ x


def draw(seed, width, *stack):
    rng = np.random.default_rng(seed)
    shapes = (*stack, 12), (*stack, 5, width)
    return *(rng.normal(size=shape) for shape in shapes), rng.integers(0, 4, (*stack, 12))


# The widths take the two lowerings that a CPU has.
@given(seed=st.integers(0, 2**31), width=st.sampled_from([3, 9]))
def test_product_equals_dense(seed, width):
    arguments = draw(seed, width)
    np.testing.assert_allclose(sparse_product(*arguments), dense_product(*arguments), atol=1e-13)


@pytest.mark.parametrize(
    ("axes", "width"),
    [
        ((0, 0, 0), 9),
        ((0, 0, None), 9),
        ((None, 0, None), 3),
        ((0, None, None), 3),
        ((None, None, 0), 3),
    ],
)
def test_batched_second_derivatives_equal_dense(axes, width):
    stacked = draw(0, width, 2)
    values, x, rows = (a if axis == 0 else a[0] for a, axis in zip(stacked, axes, strict=True))

    def derivatives(product):
        def scalar(both):
            return jnp.sin(jax.vmap(product, axes)(*both, rows)).sum()

        return jax.jit(
            lambda both: (jax.hessian(scalar)(both), jax.jacrev(jax.grad(scalar))(both))
        )((values, x))

    for ours, theirs in zip(
        *map(jax.tree.leaves, map(derivatives, (sparse_product, dense_product))), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


@given(seed=st.integers(0, 2**31))
def test_adjacency_equals_dense(seed):
    graph = dense.random_graphs(seed)
    ends, phi, present = (graph["senders"], graph["receivers"]), graph["phi"], graph["present"]
    present[:, 0] = 0
    stacked = Topology(*ends, 7).adjacency(phi, present).dense()
    for k in range(2):
        np.testing.assert_allclose(
            stacked[k], dense.adjacency(*ends, phi[k], present[k]), atol=1e-13
        )


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_operator_lowers_for_accelerators(platform):
    gradient = jax.jit(jax.grad(lambda *a: (sparse_product(*a) ** 2).sum(), (0, 1)))
    module = jax.export.export(gradient, platforms=[platform])(*draw(0, 9)).mlir_module()
    assert "scatter" not in module
    assert "cpu_csr" not in module


@pytest.mark.parametrize("width", [3, 16, 40])
def test_a_large_stack_and_its_gradients_equal_dense(width):
    rng = np.random.default_rng(0)
    pattern = Pattern.of(*rng.integers(0, 200, (2, 5000)), (200, 200))
    arguments = rng.normal(size=(4, 5000)), rng.normal(size=(4, 200, width))

    def gradients(form):
        def scalar(values, x):
            return jnp.sin(form(SparseMatrix(values, pattern)) @ x).sum()

        return jax.jit(jax.grad(scalar, (0, 1)))(*arguments)

    for ours, theirs in zip(gradients(lambda a: a), gradients(SparseMatrix.dense), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)
