import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn import InputError
from gcl_dyn.processes import Abrupt, Blended, ClassIncremental, Gradual, Recurring, Snapshots
from tests.processes.helpers import KEY, frames, random_graph, sbm


def clock(times=(1.0, 2.0, 5.0)):
    """One vertex whose feature is the time."""
    x = np.reshape(times, (-1, 1, 1))
    return Snapshots(times, x, np.zeros((1, 1)), [], [], interpolation="linear")


def shown(process, times, side="right"):
    return frames(process, times, side).x.ravel()


def test_abrupt_holds_and_then_catches_up():
    process = Abrupt(clock(), [1.5, 4])
    np.testing.assert_allclose(shown(process, [1, 1.49, 1.5, 3, 4, 5]), [1, 1, 1.5, 1.5, 4, 4])
    assert process.jumps.tolist() == [1.5, 4]
    assert Abrupt(clock()).jumps.tolist() == [2] and Abrupt(sbm()).jumps.tolist() == [1]


def test_gradual_fades_after_each_change_and_never_reads_ahead():
    process = Gradual(clock(), [2, 4], width=0.5)
    assert process.breakpoints.tolist() == [1, 2, 3, 4, 4.5, 5] and len(process.jumps) == 0
    np.testing.assert_allclose(shown(process, [1.9, 2, 2.5, 3.5, 4.25, 5]), [1, 1, 1.5, 2, 3, 4])
    assert Gradual(clock(), [2, 4], width=1).breakpoints.tolist() == [1, 2, 4, 5]


@pytest.mark.parametrize("soften", [Gradual, Blended])
def test_a_missing_label_fades_by_its_weight_alone(soften):
    y = np.array([[3.0, 1.0], [np.nan, 1.0], [-5.0, 1.0]])[..., None]
    process = soften(Snapshots([0, 1, 2], np.ones((2, 1)), y, [], []), width=0.25)
    stacked = frames(process, [1.125 if soften is Gradual else 1.0])
    np.testing.assert_allclose([stacked.y[0, 0, 0], stacked.train[0, 0]], [3, 0.5], atol=1e-5)


def test_a_vertex_that_fades_out_does_not_show_what_it_will_return_with():
    x = np.reshape([1.0, 9.0, 9.0], (3, 1, 1))
    process = Gradual(Snapshots([0, 1, 2], x, x, [], [], present=[[1], [0], [1]]))
    frame = frames(process, [1.25])
    np.testing.assert_allclose([frame.x.item(), frame.y.item(), frame.present.item()], [1, 1, 0.5])


@given(st.floats(1, 12.999), st.booleans())
def test_recurring_repeats_or_reflects(t, mirror):
    cycle, phase = divmod(t - 1, 4)
    expected = 5 - phase if mirror and cycle == 1 else 1 + phase
    np.testing.assert_allclose(shown(Recurring(clock(), 3, mirror), [t]), expected)


def test_recurring_jumps_back_unless_mirrored():
    process = Recurring(clock(), 2)
    assert 5 in process.jumps and len(Recurring(clock(), 2, mirror=True).jumps) == 0
    assert [shown(process, [5], side)[0] for side in ("left", "right")] == [5, 1]


def test_blended_tasks_have_gaussian_shares_and_no_cut_at_a_boundary():
    tasks = ClassIncremental(random_graph(), 1, key=KEY)
    process, times = Blended(tasks, 0.4), np.linspace(0, 4, 9)
    shares = scipy.special.softmax(-((times[:, None] - np.arange(4) - 0.5) ** 2) / 0.32, axis=1)
    np.testing.assert_allclose(frames(process, times).present, shares[:, np.arange(12) % 4])
    assert len(process.jumps) == 0 and not set(process.breakpoints) & set(tasks.jumps)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Abrupt(clock(), 5), "strictly between 1 and 5"),
        (lambda: Abrupt(clock(), [3, 2]), "at must increase"),
        (lambda: Gradual(clock(), width=0), "width must be above 0"),
        (lambda: Recurring(clock(), 10**12), "would need"),
        (lambda: Blended(clock()), "Cut it into tasks with Abrupt"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(InputError, match=message):
        build()
