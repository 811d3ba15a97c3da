"""Every device's lowering, run on the CPU."""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gcl_dyn.graphs import Pattern
from gcl_dyn.graphs import _lowerings as lowerings

ROWS, COLUMNS, ENTRIES = 6, 5, 36
# Small tiles reach deep levels, and a small `at_once` makes chunks with a remainder.
PRODUCTS = {
    "tiles": jax.jit(lowerings.multiply_by_tiles),
    "tiles of 2": jax.jit(partial(lowerings.multiply_by_tiles, tile=2)),
    "chunked tiles": jax.jit(partial(lowerings.multiply_by_tiles, tile=3, at_once=150)),
    "scatter": jax.jit(lowerings.multiply_by_scatter),
    "unrolled": jax.jit(lowerings.multiply_unrolled),
    "native": jax.jit(lowerings.multiply_natively),
    "cpu": jax.jit(lowerings.multiply_on_cpu),
}
PAIRS = {
    "one chunk": jax.jit(lowerings.pair_by_chunks),
    "chunks": jax.jit(partial(lowerings.pair_by_chunks, at_once=50)),
    "cpu": jax.jit(lowerings.pair_on_cpu),
}
# Where each row but the last ends. Repeats make empty rows, and wide gaps hubs.
ENDS = st.lists(st.integers(0, ENTRIES), min_size=ROWS - 1, max_size=ROWS - 1)


def draw(ends, entries=ENTRIES):
    rng = np.random.default_rng(ends)
    rows = rng.permutation(np.searchsorted(np.sort(ends), np.arange(entries), side="right"))
    pattern = Pattern.of(rows, rng.integers(COLUMNS, size=entries), (ROWS, COLUMNS))
    return rng.normal(size=(2, entries)), rng.normal(size=(2, COLUMNS, 5)), pattern


def dense_product(values, x, pattern):
    matrix = np.zeros((len(values), *pattern.shape))
    np.add.at(matrix, (slice(None), pattern.rows, pattern.columns), values)
    return matrix @ x


@pytest.mark.parametrize("name", PRODUCTS)
@given(ends=ENDS)
@example(ends=[0] * 5)
@example(ends=[ENTRIES] * 5)
@example(ends=[0, 16, 16, 32, 33])
def test_a_product_equals_the_dense_one(name, ends):
    arguments = draw(ends)
    np.testing.assert_allclose(PRODUCTS[name](*arguments), dense_product(*arguments), atol=1e-13)


@pytest.mark.parametrize("name", PRODUCTS)
@given(ends=ENDS, entry=st.integers(0, ENTRIES - 1))
def test_a_nan_stays_in_its_row(name, ends, entry):
    values, x, pattern = draw(ends)
    values[1, entry] = np.nan
    spoilt = np.isnan(PRODUCTS[name](values, x, pattern)).any(-1)
    assert np.argwhere(spoilt).tolist() == [[1, np.asarray(pattern.rows)[entry]]]


@pytest.mark.parametrize("name", PRODUCTS)
@given(ends=ENDS, column=st.integers(0, COLUMNS - 1))
def test_a_nan_feature_reaches_only_the_rows_that_read_it(name, ends, column):
    values, x, pattern = draw(ends, 12)
    x[1, column] = np.nan
    spoilt = np.isnan(PRODUCTS[name](values, x, pattern)).any(-1)
    readers = np.unique(np.asarray(pattern.rows)[np.asarray(pattern.columns) == column])
    assert np.argwhere(spoilt).tolist() == [[1, row] for row in readers]


@pytest.mark.parametrize("name", PAIRS)
@given(ends=ENDS)
def test_pairs_equal_entries_of_the_dense_product(name, ends):
    _, x, pattern = draw(ends)
    y = np.random.default_rng(0).normal(size=(2, ROWS, 5))
    expected = (y @ x.swapaxes(1, 2))[:, pattern.rows, pattern.columns]
    np.testing.assert_allclose(PAIRS[name](y, x, pattern), expected, atol=1e-13)


@pytest.mark.parametrize("entries", [0, 1])
def test_a_matrix_may_be_all_but_empty(entries):
    values, x, pattern = draw([0, 0, 1, 1, 1], entries)
    y = dense_product(values, x, pattern)
    for name in PRODUCTS.keys() - {"unrolled", "native"}:  # the CPU never picks those for this
        np.testing.assert_allclose(PRODUCTS[name](values, x, pattern), y)
    for pair in PAIRS.values():
        expected = (y @ x.swapaxes(1, 2))[:, pattern.rows, pattern.columns]
        np.testing.assert_allclose(pair(y, x, pattern), expected)


@pytest.mark.parametrize(("rows", "width"), [(40, 2), (40, 9), (900, 9)])
def test_each_choice_of_the_cpu_for_a_large_stack_is_right(rows, width):
    rng, entries = np.random.default_rng(0), lowerings._SMALL // 2
    pattern = Pattern.of(rng.integers(rows - 1, size=entries), np.arange(entries) % 30, (rows, 30))
    values, x = rng.normal(size=(3, entries)), rng.normal(size=(3, 30, width))
    y = dense_product(values, x, pattern)
    np.testing.assert_allclose(PRODUCTS["cpu"](values, x, pattern), y, atol=1e-12)
    expected = (y @ x.swapaxes(1, 2))[:, pattern.rows, pattern.columns]
    np.testing.assert_allclose(PAIRS["cpu"](y, x, pattern), expected, atol=1e-11)


@given(ends=ENDS, wanted=st.lists(st.booleans(), min_size=ROWS, max_size=ROWS))
def test_a_part_of_a_pattern_is_the_pattern_of_that_part(ends, wanted):
    whole, wanted = jax.device_get(draw(ends, 12)[2]), np.array(wanted)
    read = np.isin(np.arange(COLUMNS), whole.columns[wanted[whole.rows]])
    kept, part = whole.part(wanted, read)
    np.testing.assert_array_equal(kept, np.flatnonzero(wanted[whole.rows]))
    rows = np.searchsorted(np.flatnonzero(wanted), whole.rows[kept])
    columns = np.searchsorted(np.flatnonzero(read), whole.columns[kept])
    expected = Pattern.of(rows, columns, (wanted.sum(), read.sum()))
    jax.tree.map(np.testing.assert_array_equal, part, expected)


def test_tiles_sum_a_hub_and_the_small_row_after_it_to_single_precision():
    rows = np.repeat([0, 1], [200_000, 3])
    values = np.where(rows == 0, 0.1, 1e-9).astype("float32")[None]
    x, pattern = np.ones((1, 1, 1), "float32"), Pattern.of(rows, 0 * rows, (2, 1))
    product = PRODUCTS["tiles"](values, x, pattern)
    assert product.dtype == "float32"
    np.testing.assert_allclose(product.ravel(), [20_000, 3e-9], rtol=1e-6)
