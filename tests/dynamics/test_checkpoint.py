import contextlib
import errno
import os
import shutil
from unittest import mock

import jax
import numpy as np
import optax
import pytest

import gcl_dyn as gcl
from gcl_dyn._archive import pack, to_arrays, unpack
from gcl_dyn._files import claimed
from gcl_dyn.costs import Quadrature
from gcl_dyn.dynamics import _checkpoint, _loop
from gcl_dyn.processes import Snapshots
from tests import dense

SEGMENTS, ARRAYS = 6, dense.random_graphs(0, 3)
TASKS, MODEL = Snapshots([0, 1, 2], **ARRAYS), gcl.models.SGC(3, 2, 1, key=jax.random.key(0))
ADAM = optax.adam(0.05)


def game(folder, optimizer=ADAM, **more):
    solver = gcl.Stackelberg(optimizer, 3, batch_size=2)
    options = dict(solver=solver, replay=gcl.costs.Reservoir(2), steps=2, checkpoint=folder)
    return gcl.solve(TASKS, MODEL, **options | more)


def flow(folder):
    """Its first quadrature is too coarse, so it takes a second pass."""
    path = Snapshots([0, 1, 2], **ARRAYS, interpolation="linear")
    return gcl.solve(path, MODEL, dense=True, quadrature=Quadrature.of(path, 4), checkpoint=folder)


def bits(solution):
    parts = solution.value, solution.weights, solution.scores, solution.course.record
    return {name: (a.shape, a.tobytes()) for name, a in to_arrays(parts).items()}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@contextlib.contextmanager
def stepping(limit=None, error=KeyboardInterrupt, interval=0):
    """Go one segment at a time, list them, and raise in place of the one after `limit`."""
    chunk, solved = _loop._chunk, []

    def counted(method, learner, segments, span):
        if span[1] > 0:
            if len(solved) == limit:
                raise error
            solved.append(int(span[0]))
        return chunk(method, learner, segments, span)

    with (
        mock.patch.multiple(_loop, _chunk=counted, CHUNK_SECONDS=0),
        mock.patch.multiple(_checkpoint, INTERVAL=interval, PATIENCE=0),
        contextlib.nullcontext() if limit is None else pytest.raises(error),
    ):
        yield solved


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """In the longest chunks, where the tests take the shortest."""
    with mock.patch.object(_loop, "CHUNK_SECONDS", 1e9):
        return bits(game(tmp_path_factory.mktemp("whole")))


@pytest.fixture
def crashed(tmp_path):
    with stepping(4, error=SystemExit):
        game(tmp_path)
    return tmp_path


def test_saving_does_not_change_the_answer(tmp_path):
    saved, plain = game(tmp_path), game(None)
    np.testing.assert_allclose(saved.weights, plain.weights, atol=1e-13)
    np.testing.assert_allclose(saved.value, plain.value, atol=1e-13)


@pytest.mark.parametrize("done", range(SEGMENTS))
@pytest.mark.parametrize(("error", "interval"), [(KeyboardInterrupt, 1e9), (SystemExit, 0)])
def test_it_resumes_from_every_boundary_to_the_same_bits(whole, tmp_path, done, error, interval):
    with stepping(done, error, interval):
        game(tmp_path)
    with stepping() as solved:
        assert bits(game(tmp_path)) == whole
    assert solved == list(range(done, SEGMENTS))
    with stepping() as solved:
        assert bits(game(tmp_path)) == whole and not solved


def test_a_dense_flow_resumes_in_any_pass(tmp_path):
    with stepping() as everything:
        expected = flow(tmp_path / "whole")
    assert everything[:4] == [0, 1, 0, 1]
    for done in range(1, len(everything)):
        with stepping(done):
            flow(tmp_path / str(done))
        with stepping() as solved:
            resumed = flow(tmp_path / str(done))
        assert solved == everything[done:] and bits(resumed) == bits(expected)
    np.testing.assert_array_equal(resumed.trajectory(0.3), expected.trajectory(0.3))


def test_a_thinned_record_resumes(tmp_path):
    """A long stream keeps the weights of some segments only."""
    kept = np.array([0, 0, 1, 0, 1, 1], bool)
    with mock.patch("gcl_dyn.dynamics._course.traverse", wraps=_loop.traverse) as traverse:
        weights = game(tmp_path / "all").course.record.end.weights
    method, segments = traverse.call_args.args[:2]
    with stepping(3):
        _loop.traverse(method, segments, kept, _loop.Watch(checkpoint=tmp_path / "some"))
    _, record = _loop.traverse(method, segments, kept, _loop.Watch(checkpoint=tmp_path / "some"))
    np.testing.assert_array_equal(record.end.weights, np.asarray(weights)[kept])


def test_a_save_writes_only_what_is_new_and_only_when_due(tmp_path):
    with stepping(), mock.patch.object(_checkpoint, "write", wraps=_checkpoint.write) as write:
        game(tmp_path / "often")
    sizes = [sum(map(len, call.args[1].values())) for call in write.call_args_list]
    assert len(sizes) == SEGMENTS and max(sizes) < 1.01 * min(sizes)
    assert len(list(tmp_path.glob("often/*learner*"))) == 2
    with stepping(interval=1e9):
        game(tmp_path / "seldom")
    assert len(contents(tmp_path / "seldom")) == 2


def test_an_equal_optimiser_is_the_same_solve(crashed):
    with stepping(0):  # it got as far as solving
        game(crashed, optax.adam(0.05))


@pytest.mark.parametrize(
    "change", [dict(optimizer=optax.adam(0.06)), dict(cost=gcl.Cost(ridge=0.5)), dict(save_at=3)]
)
def test_another_solve_is_refused(crashed, change):
    before = contents(crashed)
    with pytest.raises(gcl.InputError, match="checkpoint of another solve"):
        game(crashed, **change)
    assert contents(crashed) == before


def test_another_release_is_recognised(crashed):
    file = max(crashed.glob("*learner*"))
    arrays, header = unpack(file)
    file.write_bytes(pack(arrays, **header | dict(solve="other", release="0.0.1")))
    with pytest.raises(gcl.InputError, match=r"gcl-dyn 0\.0\.1"):
        game(crashed)
    file.write_bytes(pack({k: v for k, v in arrays.items() if k != ".seen"}, **header))
    with pytest.raises(gcl.InputError, match=r"nothing for \.seen.*another release"):
        game(crashed)


@pytest.mark.parametrize("kind", ["learner", "records"])
@pytest.mark.parametrize("damage", ["truncated", "flipped"])
def test_a_damaged_file_is_named_and_earlier_saves_survive(whole, crashed, kind, damage):
    file = max(crashed.glob(f"*{kind}*"))
    data = bytearray(file.read_bytes())
    data[data.index(b"NUMPY") + 130] ^= 1
    file.write_bytes(data if damage == "flipped" else data[: len(data) // 2])
    before = contents(crashed)
    with pytest.raises(gcl.InputError, match=f"{file.name} is damaged"):
        game(crashed)
    assert contents(crashed) == before
    file.unlink()
    with stepping() as solved:
        assert bits(game(crashed)) == whole and solved[0] == 3


def test_a_full_disk_loses_nothing(whole, crashed):
    before, full = contents(crashed), OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with (
        mock.patch.object(os, "fsync", side_effect=[None, full]),
        pytest.raises(gcl.InputError, match="No space left"),
    ):
        game(crashed)
    assert contents(crashed) == before and bits(game(crashed)) == whole


def test_a_folder_may_move_and_loses_its_drafts(whole, crashed, tmp_path_factory):
    moved = shutil.copytree(crashed, tmp_path_factory.mktemp("moved") / "there")
    (moved / ".pass-0-learner-000000005.npz.1.part").write_text("half")
    assert bits(game(moved)) == whole and not list(moved.glob(".*"))


def test_one_folder_takes_one_solve_at_a_time(tmp_path):
    with claimed(tmp_path), pytest.raises(gcl.InputError, match="Another run"):
        game(tmp_path)


def test_a_transformation_is_refused(tmp_path):
    def value(ridge):
        return game(tmp_path / "out", cost=gcl.Cost(ridge=ridge)).value[0]

    with pytest.raises(gcl.InputError, match="JAX transformation"):
        jax.jit(value)(0.1)
    assert not (tmp_path / "out").exists()
