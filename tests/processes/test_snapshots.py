import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gcl_dyn
from gcl_dyn import InputError
from gcl_dyn.processes import Snapshots
from tests.processes.helpers import adjacency, frames, same

ARRAYS = dict(
    t=np.array([1.0, 2.0, 4.0]),
    x=np.array([[[0.0], [1.0]], [[2.0], [1.0]], [[-4.0], [1.0]]]),
    y=np.array([[0, 1], [-1, 1], [1, 1]]),
    senders=np.array([0, 1]),
    receivers=np.array([1, 0]),
)


@given(st.floats(1, 4))
def test_linear_interpolates_and_hold_is_right_continuous(t):
    held, joined = (Snapshots(**ARRAYS, interpolation=i) for i in ("hold", "linear"))
    values = ARRAYS["x"][:, 0, 0]
    assert held.graph(t).nodes["x"][0, 0] == values[(t >= 2) + (t >= 4)]
    assert joined.graph(t).nodes["x"][0, 0] == pytest.approx(np.interp(t, ARRAYS["t"], values))


def test_horizons_jumps_and_defaults():
    held, joined = Snapshots(**ARRAYS), Snapshots(**ARRAYS, interpolation="linear")
    assert held.breakpoints.tolist() == [1, 2, 4, 6] and held.jumps.tolist() == [2, 4]
    assert joined.breakpoints.tolist() == [1, 2, 4] and len(joined.jumps) == 0
    assert Snapshots([3.0], [[1.0]], [0], [], []).breakpoints.tolist() == [3, 4]
    assert held.outline.varying == ("x", "y", "train") and held.outline.splits == ()
    frame = frames(held, [1])
    assert frame.phi.all() and frame.present.all() and frame.train.all() and not frame.test.any()


def test_a_missing_label_is_a_weight_of_zero_and_is_never_interpolated():
    stacked = frames(Snapshots(**ARRAYS, interpolation="linear"), [1.25, 2, 3.5])
    np.testing.assert_allclose(stacked.train[:, 0], [0.75, 0, 0.75])
    np.testing.assert_array_equal(stacked.y[[0, 2], 0], [[1, 0], [0, 1]])


def test_unix_times_count_from_the_first():
    process = Snapshots(**ARRAYS | dict(t=1.7e9 + ARRAYS["t"]))
    assert process.breakpoints.tolist() == [0, 1, 3, 5]
    assert process.outline.clock.origin == 1.7e9 + 1


def test_graphs_of_different_sizes_share_a_universe_and_an_arrival_changes_presence_alone():
    first = gcl_dyn.graph([[1.0], [2.0]], [0], [1], [0, 1], phi=[3.0])
    second = gcl_dyn.graph([[1.0], [2.0], [7.0]], [2, 2], [0, 0], [0, 1, 1])
    process = Snapshots.from_graphs([first, second])
    stacked = frames(process, [0, 1])
    np.testing.assert_array_equal(stacked.present, [[1, 1, 0], [1, 1, 1]])
    assert process.outline.varying == ("phi", "present")
    expected = np.zeros((2, 3, 3))
    expected[0, 1, 0], expected[1, 0, 2] = 3, 2
    np.testing.assert_array_equal(adjacency(process, stacked), expected)


def test_a_file_gives_the_process_of_its_arrays(tmp_path):
    arrays = ARRAYS | dict(phi=np.arange(6.0).reshape(3, 2), test=np.array([False, True]))
    arrays |= dict(edge_x=np.ones((3, 2, 2)), present=np.full((3, 2), 0.5))
    np.savez(tmp_path / "graph.npz", **arrays)
    loaded = Snapshots.load(tmp_path / "graph.npz", "linear")
    assert same(loaded, Snapshots(**arrays, interpolation="linear"))
    assert loaded.outline.splits == ("test",) and not loaded.outline.hold
    assert loaded.training_vertices().tolist() == [True, False]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(t=[1, 1, 2]), r"t must increase, but t\[1\] = 1"),
        (dict(t=[1, 2]), r"x must have shape \(2, vertices, features\)"),
        (dict(x=ARRAYS["x"] * np.nan), r"x must be finite, but x\[0, 0, 0\]"),
        (dict(y=np.zeros((3, 2))), "Classes are integers"),
        (dict(y=np.full((3, 2), -1)), "No vertex has a training label"),
        (dict(y=np.full((3, 2), -2)), "classes from 0, or -1"),
        (dict(senders=[0, 2]), r"from 0 to 1, but senders\[1\] is 2"),
        (dict(phi=[1, -1]), "at least 0"),
        (dict(present=[1, 2]), "between 0 and 1"),
        (dict(train=[True, True], test=[False, True]), "Vertex 1 is in both train and test"),
        (dict(weights=[1, 1]), "unknown array 'weights'"),
        (dict(y=None), "lacks the array 'y'"),
        (dict(y=np.array([{}, {}])), "Cannot read"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, changes, message):
    path = tmp_path / "graph.npz"
    np.savez(path, **{name: a for name, a in (ARRAYS | changes).items() if a is not None})
    with pytest.raises(InputError, match=message) as error:
        Snapshots.load(path)
    assert "graph.npz" in str(error.value)


def test_other_bad_input(tmp_path):
    (tmp_path / "text.npz").write_text("t,x")
    for name in ("text.npz", "missing.npz"):
        with pytest.raises(InputError, match=f"Cannot read .*{name}"):
            Snapshots.load(tmp_path / name)
    with pytest.raises(InputError, match="interpolation must be one of"):
        Snapshots(**ARRAYS, interpolation="cubic")
    with pytest.raises(InputError, match="at least 2 numbers"):
        Snapshots([0], [[1.0]], [0], [], [], interpolation="linear")
    with pytest.raises(InputError, match="graphs is empty"):
        Snapshots.from_graphs([])
    with pytest.raises(InputError, match="differ in the width of x"):
        Snapshots.from_graphs([gcl_dyn.graph(np.ones((1, n)), [], [], [0]) for n in (1, 2)])
