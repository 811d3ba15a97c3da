import numpy as np
import pytest

from gcl_dyn import InputError
from gcl_dyn.processes import Rotating
from tests.processes.helpers import KEY, frames, random_graph, static


@pytest.mark.parametrize(("source", "field"), [("features", "x"), ("targets", "y")])
def test_rows_turn_by_the_angle_and_keep_their_inner_products(source, field):
    y = np.random.default_rng(1).normal(size=(12, 2))
    start, end = getattr(frames(Rotating(static(y=y), 0.3, source, key=KEY), [0, 4]), field)
    np.testing.assert_array_equal(start, random_graph(y=y).nodes[field])
    np.testing.assert_allclose(end @ end.T, start @ start.T, atol=1e-12)
    np.testing.assert_allclose((start * end).sum(1) / (start**2).sum(1), np.cos(1.2))


def test_an_odd_width_leaves_one_coordinate():
    start, end = frames(Rotating(static(12, 20, 5), np.pi, key=KEY), [0, 1]).x
    assert sorted((end / start)[0].round(9)) == [-1, -1, -1, -1, 1]


def test_labels_visit_every_class_in_one_turn():
    y = frames(Rotating(static(), np.pi / 2, "targets", key=KEY), range(5)).y
    np.testing.assert_allclose(y.max(-1), 1)
    np.testing.assert_allclose(y[:4].sum(0), 1)
    np.testing.assert_allclose(y[[0, 4]], [np.eye(4)[np.arange(12) % 4]] * 2, atol=1e-12)


def test_bad_input():
    with pytest.raises(InputError, match="at least 2 features"):
        Rotating(static(12, 20, 1), key=KEY)
    with pytest.raises(InputError, match=r"got GraphsTuple.*Static"):
        Rotating(random_graph(), key=KEY)
