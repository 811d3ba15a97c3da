import jax
import numpy as np
import pytest
import scipy.sparse

from gcl_dyn.graphs import SparseMatrix, dense
from gcl_dyn.processes import (
    ClassIncremental,
)
from tests.processes.helpers import KEY, random_graph
from tests.processes.tasks.helpers import DATA, TASK, shown


def features(x, how):
    process = ClassIncremental(random_graph(24, 60, x=x), normalise=how, key=KEY)
    first = (np.asarray(process.whole.train) > 0) & (TASK == 0)
    return process.whole.x, first


@pytest.mark.parametrize("sparse", [False, True])
def test_features_are_normalised(sparse):
    rng = np.random.default_rng(0)
    x = np.pad(rng.integers(-3, 4, (24, 5)) * (np.arange(24) != 3)[:, None], ((0, 0), (0, 123)))
    x = x + 0.1 * (np.arange(128) == 5) * (TASK == 0)[:, None]  # constant in the first task
    x[3] = 0
    given = scipy.sparse.csr_array(x) if sparse else x
    rows, _ = features(given, "rows")
    assert isinstance(rows, SparseMatrix)
    np.testing.assert_allclose(dense(rows) * np.linalg.norm(x, axis=1)[:, None], x, atol=1e-12)
    standard, first = features(given, "standard")
    assert isinstance(standard, SparseMatrix) or not sparse
    spread = np.append(x[first, :5].std(0), np.ones(123))
    expected = (x - (0 if sparse else x[first].mean(0))) / spread
    np.testing.assert_allclose(dense(standard), expected, atol=1e-12)


@pytest.mark.parametrize("level", ["edge", "graph"])
def test_other_levels_are_standardised_by_the_vertices_of_the_first_training_targets(level):
    process = ClassIncremental(**DATA[level], normalise="standard", key=KEY)
    frame, _, (train, _, _) = shown(process, 0)
    targets = jax.device_get(process.topology.targets)
    own = np.unique(targets.senders[train > 0]) if level == "edge" else train[targets.owner] > 0
    np.testing.assert_allclose(frame.x[own].mean(0), 0, atol=1e-12)
    np.testing.assert_allclose(frame.x[own].std(0), 1)
