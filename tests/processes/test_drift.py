import numpy as np
import pytest

from gcl_dyn.processes import (
    Abrupt,
    ClassIncremental,
    Gradual,
    MarkovEdges,
    Rotating,
    Snapshots,
    drift,
)
from tests.processes.helpers import KEY, random_graph, static

NONE = dict(features=0, edges=0, vertices=0, targets=0)


def test_a_rotation_drifts_at_its_angular_speed_and_a_jump_by_its_chord():
    turning = Rotating(static(), 0.2, key=KEY)
    smooth, abrupt = drift(turning), drift(Abrupt(turning, 4))
    assert smooth.rates == pytest.approx(NONE | dict(features=0.2)) and smooth.jump_rates == NONE
    np.testing.assert_allclose(smooth.distances["features"], 0.2 * smooth.t, atol=1e-12)
    chord = 2 * np.sin(0.4)
    assert abrupt.rates == abrupt.jump_rates == pytest.approx(NONE | dict(features=chord / 10))
    assert abrupt.t.tolist() == [0, 4, 4, 10]
    np.testing.assert_allclose(abrupt.distances["features"], [0, 0, chord, chord])


def test_a_fade_drifts_as_far_as_the_jump_it_replaces():
    tasks = ClassIncremental(random_graph(), key=KEY)  # in 2 units, all leave and as many come
    assert drift(tasks).rates == pytest.approx(NONE | dict(vertices=1))
    assert drift(Gradual(tasks)).rates == pytest.approx(NONE | dict(vertices=1), rel=1e-3)


def test_edge_turnover_is_twice_the_death_rate():
    process = MarkovEdges(static(300, 3000), 0.1, 0.05, pieces=100, interpolation="linear", key=KEY)
    assert drift(process).rates == pytest.approx(NONE | dict(edges=0.1), rel=0.06)


def test_what_is_absent_does_not_drift():
    x = np.array([[[1.0], [1.0]], [[1.0], [9.0]]])
    assert drift(Snapshots([0, 1], x, x, [0], [1], present=[1, 0])).rates == NONE
    assert drift(static()).rates == NONE
