"""Runs that are cut short. `GCL_DYN_SLOW=1` adds the long series of kills."""

import contextlib
import errno
import json
import os
import signal
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest
from jax import monitoring

import gcl_dyn as gcl
from gcl_dyn import experiments
from gcl_dyn._archive import RESTORED, SAVING
from gcl_dyn._files import claimed
from gcl_dyn.experiments import _folder, _timing
from tests import dense
from tests.dynamics.test_checkpoint import stepping
from tests.experiments.helpers import run, undrawn

FILES, SEGMENTS = ["result.nc", "summary.json", "value.png"], 6
GAME = """
seeds = 2
precision = "float64"
process = { path = "graph.npz" }
model = { kind = "sgc", hops = 1 }
policy = { kind = "game", moves = ["weights"] }
replay = { kind = "reservoir", per_class = 2 }
solver = { kind = "stackelberg", optimizer = "adam", descent_steps = 3, batch_size = 2, steps = 2 }
"""
FLOW = """
process = { path = "graph.npz", interpolation = "linear" }
model = { kind = "sgc", hops = 1 }
policy = { kind = "game", moves = ["weights"] }
output = { terms = true, compare = ["descent"] }
"""
# The command, saving after every segment.
COMMAND = """
import signal, sys, gcl_dyn.cli._runtime
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
gcl_dyn.cli._runtime.cache_compilations()
from gcl_dyn.dynamics import _checkpoint, _loop
_checkpoint.INTERVAL = _checkpoint.PATIENCE = _loop.CHUNK_SECONDS = 0
sys.exit(gcl_dyn.cli.main())
"""
slow = pytest.mark.skipif(os.environ.get("GCL_DYN_SLOW") != "1", reason="set GCL_DYN_SLOW=1")


def write_experiment(folder, text, snapshots=3):
    np.savez(folder / "graph.npz", t=np.arange(snapshots), **dense.random_graphs(0, snapshots))
    (folder / "a.toml").write_text(text)
    return folder / "a.toml"


def bits(folder):
    result = experiments.open_result(folder)
    assert sorted(file.name for file in folder.iterdir()) == FILES
    found = {
        name: (a.dims, a.dtype, a.values.tolist() if a.dtype == object else a.values.tobytes())
        for name, a in result.variables.items()
    }
    return found | {k: v for k, v in result.attrs.items() if not k.startswith("seconds_")}


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module", autouse=True)
def no_figures():
    with undrawn():
        yield


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    return write_experiment(tmp_path_factory.mktemp("game"), GAME)


@pytest.fixture(scope="module")
def whole(game):
    assert run(game, game.parent / "whole") == 0
    return bits(game.parent / "whole")


@pytest.fixture
def unfinished(game, tmp_path):
    """Stopped in the second seed."""
    with stepping(SEGMENTS + 2):
        experiments.run(experiments.load(game), tmp_path)
    return tmp_path


@pytest.mark.parametrize("done", [0, 2, SEGMENTS, SEGMENTS + 2])
def test_ctrl_c_leaves_a_run_that_resumes(game, whole, tmp_path, done):
    with stepping(done, interval=1e9):
        experiments.run(experiments.load(game), tmp_path)
    with stepping() as solved:
        assert run(game, tmp_path) == 0
    assert len(solved) == 2 * SEGMENTS - done and bits(tmp_path) == whole


def test_compared_policies_resume_too(game, tmp_path):
    setting, done = "output.compare=['descent']", 3 * SEGMENTS + 1
    with stepping(done):
        experiments.run(experiments.load(game, [setting]), tmp_path / "cut")
    with stepping() as solved:
        assert run(game, tmp_path / "cut", setting) == 0
    assert len(solved) == 4 * SEGMENTS - done and run(game, tmp_path / "whole", setting) == 0
    assert bits(tmp_path / "cut") == bits(tmp_path / "whole")


def test_a_finished_seed_is_not_even_built(game, whole, unfinished):
    with mock.patch.object(gcl.dynamics, "solve", wraps=gcl.dynamics.solve) as solve:
        assert run(game, unfinished) == 0
    assert solve.call_count == 1 and bits(unfinished) == whole


def test_another_unfinished_experiment_is_replaced_only_on_request(game, unfinished, capsys):
    before = contents(unfinished)
    assert run(game, unfinished, "seed=5") == 2
    assert "--overwrite" in capsys.readouterr().err and contents(unfinished) == before
    assert run(game, unfinished, "seed=5", overwrite=True) == 0
    assert json.loads(bits(unfinished)["experiment"])["seed"] == 5


def test_another_release_does_not_go_on_from_finished_seeds(game, unfinished, capsys):
    before = contents(unfinished)
    with mock.patch.object(_folder, "RELEASE", "99"):
        assert run(game, unfinished) == 2 and contents(unfinished) == before
        assert "another release" in capsys.readouterr().err
        with stepping() as solved:
            assert run(game, unfinished, overwrite=True) == 0
    assert len(solved) == 2 * SEGMENTS


def test_overwrite_resumes_its_own_run(game, whole, unfinished):
    with stepping() as solved:
        assert run(game, unfinished, overwrite=True) == 0
    assert len(solved) == SEGMENTS - 2 and bits(unfinished) == whole


@pytest.mark.parametrize("pattern", ["seed-0.npz", "*learner*2.npz"])
def test_a_damaged_checkpoint_is_reported(game, whole, unfinished, pattern, capsys):
    (file,) = unfinished.rglob(pattern)
    os.truncate(file, 300)
    before = contents(unfinished)
    assert run(game, unfinished) == 2
    assert f"{file} is damaged" in capsys.readouterr().err and contents(unfinished) == before
    assert run(game, unfinished, overwrite=True) == 0 and bits(unfinished) == whole


def test_a_disk_that_fills_at_the_end_loses_no_work(game, whole, tmp_path, capsys):
    replace = os.replace

    def until_the_summary(draft, file):
        if file.name == "summary.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(draft, file)

    with mock.patch("pathlib.Path.replace", until_the_summary):
        assert run(game, tmp_path) == 2 and "No space left" in capsys.readouterr().err
    (tmp_path / ".result.nc.1.part").write_text("half")
    with stepping() as solved:
        assert run(game, tmp_path) == 0
    assert not solved and bits(tmp_path) == whole


def test_a_run_killed_while_it_tidied_up_is_finished(game, whole, tmp_path, capsys):
    with mock.patch.object(_folder, "shutil"):
        assert run(game, tmp_path) == 0 and list(tmp_path.glob("checkpoint-*"))
    assert run(game, tmp_path) == 0 and "already" in capsys.readouterr().out
    assert bits(tmp_path) == whole


def test_a_second_run_at_once_is_refused(game, unfinished, capsys):
    before = contents(unfinished)
    with claimed(unfinished):
        assert run(game, unfinished, overwrite=True) == 2
    assert "Another run" in capsys.readouterr().err and contents(unfinished) == before


def test_seconds_leave_out_saving_and_count_restored_work():
    seconds = dict(compile=0.0, run=0.0)
    clock = mock.Mock(perf_counter=mock.Mock(side_effect=[0, 10]))
    with mock.patch.object(_timing, "time", clock), _timing.timed(seconds):
        monitoring.record_event_time_span("/jax/core/compile/backend_compile_duration", 0, 3)
        monitoring.record_event_time_span(SAVING, 2, 5)
        monitoring.record_event_time_span(RESTORED, 0, 100)
    assert seconds == dict(compile=3, run=105)


def stop(experiment, out, saves=np.inf, delay=0.0, how=signal.SIGKILL):
    """Signal the command a while after so many saves. Returns its status, and the saves seen."""
    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(experiment.parent / "cache"))
    env = os.environ | dict(JAX_COMPILATION_CACHE_DIR=cache, JAX_DISABLE_MOST_OPTIMIZATIONS="1")
    command, seen = [sys.executable, "-c", COMMAND, "run", experiment, "--out", out], set()
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and len(seen) < saves:
            time.sleep(0.01)
            with contextlib.suppress(FileNotFoundError):  # the run has just removed a folder
                seen.update(out.rglob("*records*.npz"))
        time.sleep(delay)
        process.send_signal(how)
    return process.returncode, len(seen)


def test_a_killed_run_resumes_in_another_process(game, whole, tmp_path):
    assert stop(game, tmp_path, saves=2)[0] == -signal.SIGKILL
    with stepping() as solved:
        assert run(game, tmp_path) == 0
    assert len(solved) < 2 * SEGMENTS and bits(tmp_path) == whole


@slow
@pytest.mark.parametrize(
    ("text", "how", "kills"),
    [(GAME, signal.SIGKILL, 20), (FLOW, signal.SIGKILL, 3), (GAME, signal.SIGINT, 2)],
    ids=["game", "flow", "ctrl-c"],
)
def test_runs_killed_at_random_moments_resume_to_the_same_bits(tmp_path, text, how, kills):
    experiment = write_experiment(tmp_path, text, snapshots=10)
    status, total = stop(experiment, tmp_path / "whole")
    expected, generator = bits(tmp_path / "whole"), np.random.default_rng(0)
    assert status == 0 and ("value_rate" in expected) == (text == FLOW)
    for attempt in range(3 * kills):
        # Moments go by progress, which load cannot skew. A fifth come after the last save.
        saves = min(generator.integers(1, 1.25 * total), total)
        delay = generator.uniform(0, 1 if saves == total else 0.03)
        status, _ = stop(experiment, out := tmp_path / str(attempt), saves, delay, how)
        if not (out / "summary.json").exists():
            assert status == (-how if how == signal.SIGKILL else 130)
            kills -= 1
            print("stopped after", saves, "of", total, [f.name for f in out.rglob("*.part")])
        assert run(experiment, out) == 0 and bits(out) == expected
        if kills == 0:
            return
    pytest.fail("Too many runs finished before they could be killed.")
