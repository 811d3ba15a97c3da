import equinox as eqx
import jax
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn import InputError
from gcl_dyn.graphs import Frame, SparseMatrix, Topology, dense
from gcl_dyn.processes import Abrupt
from gcl_dyn.processes.transforms import (
    Compose,
    DropEdge,
    DropNode,
    DummyVertex,
    FeatureMask,
    FeatureNoise,
)
from tests.processes.helpers import KEY, frames, random_graph, sbm

X = (np.arange(120).reshape(12, 10) % 3).astype(float)
GRAPH = random_graph(12, 30, x=X)
KEYS = jax.random.split(KEY, 400)


@eqx.filter_jit
def _many(transform, frame, senders, receivers):
    def one(key):
        changed = transform(frame, Topology(senders, receivers, 12), key)
        return changed.replace(x=dense(changed.x))

    return jax.vmap(one)(KEYS)


def many(transform, sparse=False):
    """The frames under many keys, on a traced topology."""
    frame = Frame.of(GRAPH, 4)
    if sparse:
        frame = frame.replace(x=SparseMatrix.from_scipy(scipy.sparse.csr_array(X)))
    stacked = jax.device_get(_many(transform, frame, GRAPH.senders, GRAPH.receivers))
    for name, array in vars(Frame.of(GRAPH, 4)).items():
        assert name in transform.changes or (getattr(stacked, name) == np.asarray(array)).all()
    return stacked


@given(st.integers(0, 100))
def test_drop_edge_keeps_an_exact_uniform_symmetric_subset(percent):
    forth, back = np.split(many(DropEdge(percent / 100)).phi, 2, axis=1)
    kept = (100 - percent) * 30 // 100
    np.testing.assert_array_equal(forth, back)
    np.testing.assert_array_equal(forth.sum(1), kept)
    np.testing.assert_allclose(forth.mean(0), kept / 30, atol=0.1)


@pytest.mark.parametrize("sparse", [False, True])
def test_drop_node_zeroes_rows_and_keeps_the_mean(sparse):
    x = many(DropNode(0.2), sparse).x
    kept = x.any(2, keepdims=True)
    np.testing.assert_allclose(x, kept * X / 0.8)
    assert kept.mean() == pytest.approx(0.8, abs=0.02)
    assert not many(DropNode(1), sparse).x.any()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("over", "axis"), [("entries", ()), ("columns", 1), ("vertices", 2)])
def test_a_mask_hides_its_share_of_its_units(sparse, over, axis):
    x = many(FeatureMask(0.3, over), sparse).x
    np.testing.assert_array_equal(x, x.any(axis, keepdims=True) * X)
    assert x.mean() / X.mean() == pytest.approx(0.7, abs=0.02)
    assert (x.any(1).mean() > 0.98) == (over != "columns")


@pytest.mark.parametrize("sparse", [False, True])
def test_noise_has_its_scale(sparse):
    noise = many(FeatureNoise(0.3), sparse).x - X
    np.testing.assert_allclose([noise.mean(), noise.std()], [0, 0.3], atol=0.005)


def test_composed_parts_draw_independently():
    transform = Compose(FeatureMask(0.5), DropEdge(0.5), FeatureMask(0.5))
    stacked = many(transform)
    assert transform.changes == ("x", "phi") and stacked.phi.mean() == 0.5
    assert stacked.x.mean() / X.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("redraw", [False, True])
def test_a_wrapped_process_draws_once_or_on_each_piece(redraw):
    process, times = Abrupt(sbm()), [0.1, 0.9, 1.5]
    wrapped = FeatureNoise(1).wrap(process, key=KEY, redraw=redraw)
    early, late, following = frames(wrapped, times).x - frames(process, times).x
    assert early.std() > 0.5 and np.allclose(early, late)
    assert np.allclose(early, following) != redraw


def test_bad_input():
    with pytest.raises(InputError, match="rate must be between 0 and 1"):
        DropEdge(20)
    with pytest.raises(InputError, match="keep the topology; got DummyVertex"):
        Compose(DummyVertex())
