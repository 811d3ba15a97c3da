import errno
import json
import os
import shutil
import socket
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

import gcl_dyn as gcl
from gcl_dyn import experiments, metrics
from gcl_dyn.analysis._lanes import Form
from gcl_dyn.cli._values import listed
from gcl_dyn.experiments import _sweep
from gcl_dyn.experiments._members import Builder
from gcl_dyn.experiments._settings import toml, varied
from tests.experiments import tiny
from tests.experiments.helpers import command
from tests.experiments.tiny import RATE, contents

# Eighteen members, which neither four devices nor chunks of eight divide. A third diverge.
OVER = {RATE: [0.3, 1e4, 0.03], "cost.ridge": [0.0, 0.01, 0.5]}
WORDS = [
    "--over",
    *(f"{key}={values}" for key, values in OVER.items()),
    "--weights",
    "--chunk",
    "8",
]


def swept(file, folder=None, over=OVER, **options):
    return experiments.sweep(file, over, folder, weights=True, chunk=8, **options)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("sweep"))


@pytest.fixture(scope="module")
def serial(file):
    with tiny.compilations() as compiled:
        result = swept(file, file.parent / "out")
    assert compiled.count("jit(_run)") == 1
    return result


@pytest.fixture
def finished(file, serial, tmp_path):
    return shutil.copytree(file.parent / "out", tmp_path / "out")


@pytest.fixture
def unfinished(file, serial, tmp_path):
    """Ctrl-C came as the second of three chunks was about to be saved."""
    effects = [mock.DEFAULT, KeyboardInterrupt]
    with mock.patch.object(_sweep, "packed", wraps=_sweep.packed, side_effect=effects):
        assert command("sweep", file, "--out", tmp_path / "cut", *WORDS) == 130
    return tmp_path / "cut"


def test_members_equal_lone_runs(file, serial):
    assert serial.weights.dims == (RATE, "cost.ridge", "seed", "t", "parameter")
    for rate, ridge, seed in [(0.3, 0.0, 0), (0.03, 0.5, 1), (0.3, 0.01, 1)]:
        member = serial.sel({RATE: rate, "cost.ridge": ridge, "seed": seed})
        settings = [f"{RATE}={rate}", f"cost.ridge={ridge}", f"seed={seed}", "seeds=1"]
        experiment = experiments.load(file, settings)
        lone = experiments.solve(experiment)
        np.testing.assert_array_equal(member.t, lone.t)
        for name in ("value", "cost", "weights", "test_score", "validation_score", "performance"):
            np.testing.assert_allclose(member[name], lone[name], rtol=1e-10)
        assert member.final_test_score == lone.test_score[-1]
        by_hand = np.average(lone.validation_score[1:], weights=[1, 2, 2])
        np.testing.assert_allclose(member.mean_validation_score, by_hand)
        forgetting = metrics.average_forgetting(lone.performance.values)
        np.testing.assert_allclose(member.average_forgetting, forgetting)
    matrix = gcl.solve(**experiments.build(experiment)).performance("validation")
    np.testing.assert_allclose(member.validation_average_performance, matrix[-1].mean())


def test_a_diverged_member_is_marked_and_spoils_no_other(file, serial):
    bad = serial.sel({RATE: 1e4})
    assert not bad.successful.any() and "diverged by t = 6" in bad.failure.values[0, 0]
    assert bad.value.isnull().all() and bad.average_performance.isnull().all()
    with tiny.compilations() as compiled:
        calm = swept(file, over=OVER | {RATE: [0.3, 0.03]})
    assert not compiled and calm.successful.all()
    xarray.testing.assert_equal(calm, serial.drop_sel({RATE: 1e4}))


def test_vmap_equals_the_loop(file, serial):
    xarray.testing.assert_allclose(swept(file, vectorise=True), serial, rtol=1e-9)


def test_a_list_of_settings_with_two_structures(file, serial):
    design = [{RATE: 0.3}, {RATE: 0.3, "model.bias": False}, {RATE: np.float64(0.03)}]
    with tiny.compilations() as compiled:
        found = swept(experiments.load(file, ["cost.ridge=0.01"]), over=design)
    assert compiled.count("jit(_run)") == 1  # for the model without a bias
    assert found[RATE].values.tolist() == [0.3, 0.3, 0.03]
    np.testing.assert_array_equal(found["model.bias"], [np.nan, 0, np.nan])
    assert found.weights.notnull().sum("parameter")[:, 0, 0].values.tolist() == [6, 4, 6]
    expected = serial.weights.sel({RATE: [0.3, 0.03], "cost.ridge": 0.01})
    np.testing.assert_array_equal(found.weights[[0, 2]], expected)


def test_a_radius_of_zero_shares_the_form_of_the_others_and_a_seed_its_process(file):
    settings = ["policy.kind=game", "policy.radius={edges=0, weights=0}"]
    changes = [{"policy.radius.features": radius} for radius in (0, 0.2)]
    members = Builder().members(varied(file, settings, changes))
    assert len({Form.of(member) for member in members}) == 1
    assert [float(member["policy"].radius["features"]) for member in members] == [0, 0, 0.2, 0.2]
    tasks = ["process.kind=abrupt", "process.process.kind=snapshots"]
    tasks += [f"process.process.path={file.parent / 'graph.npz'}"]
    processes = [m["process"] for m in Builder().members(varied(file, tasks, [{}, {RATE: 1}]))]
    assert processes[0] is processes[2] is not processes[1] is processes[3]


def test_an_interrupted_sweep_resumes_to_the_same_bits(file, serial, unfinished):
    assert [path.name for path in contents(unfinished)] == ["chunk-0.npz"]
    with mock.patch.object(_sweep, "packed", wraps=_sweep.packed) as saved:
        assert command("sweep", file, "--out", unfinished, *WORDS) == 0
    assert [call.args[0].member.values[0] for call in saved.call_args_list] == [8, 16]
    assert sorted(os.listdir(unfinished)) == ["result.nc", "summary.json"]
    xarray.testing.assert_identical(experiments.open_result(unfinished), serial)
    assert json.loads((unfinished / "summary.json").read_text())["failed"] == 6


def test_a_finished_sweep_is_left_alone_and_another_is_refused(file, serial, finished, unfinished):
    for folder in (finished, unfinished):
        before = contents(folder)
        assert command("sweep", file, "--out", folder, "--over", f"{RATE}=0.1,0.2") == 2
        assert command("run", file, "--out", folder) == 2
        assert command("plot", folder) == 2
        assert contents(folder) == before
    with mock.patch.object(_sweep, "solve_many", side_effect=AssertionError):
        xarray.testing.assert_identical(swept(file, finished), serial)
    swept(file, finished, {RATE: [0.1]}, overwrite=True)
    assert experiments.open_result(finished).sizes[RATE] == 1


def test_damage_and_a_full_disk_are_clear_and_lose_nothing(file, serial, finished, unfinished):
    before = contents(unfinished)
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("os.fsync", side_effect=full), pytest.raises(gcl.InputError, match="No space"):
        swept(file, unfinished)
    assert contents(unfinished) == before

    for folder, name in ((finished, "result.nc"), (unfinished, "chunk-0.npz")):
        (path,) = folder.rglob(name)
        whole = path.read_bytes()
        with (
            mock.patch("gcl_dyn._files.FORMAT_VERSION", 0),
            pytest.raises(gcl.InputError, match=r"has format .* Upgrade"),
        ):
            swept(file, folder)
        path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(gcl.InputError, match=r"chunk-0\.npz is damaged"):
        swept(file, unfinished)
    xarray.testing.assert_identical(swept(file, finished), serial)
    xarray.testing.assert_identical(swept(file, unfinished, overwrite=True), serial)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--over", "cost.rigde=[1]"], "Did you mean cost.ridge"),
        (["--over", "cost.ridge=[1,-1]"], "cost.ridge must be at least 0"),
        (["--over", "cost.ridge=[1,1.0]"], "lists a value twice"),
        (["--over", "cost.ridge=[]"], "needs a list"),
        (["--over", "cost.ridge"], "--over takes"),
        (["--over", "seed=[1,2]"], "seed cannot vary"),
        (["--over", "precision=[float32,float64]"], "precision cannot vary"),
        (["--over", *(f"a.{key}={list(range(200))}" for key in "abc")], "8,000,000"),
        (["--set", "policy.bound=1e-3"], "initial weights' norm"),
        (["--set", "output.shifts=true"], "output.shifts is for one run"),
        (["--chunk", "0"], "chunk must be"),
        (["--processes", "2"], "--coordinator HOST:PORT"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(file, tmp_path, capsys, words, message):
    assert command("sweep", file, "--out", tmp_path / "out", *words) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_lists_survive_a_shell():
    assert listed("[sgc,gcn]") == listed('["sgc", "gcn"]') == ["sgc", "gcn"]
    assert listed("[[8],[8,4]]") == [[8], [8, 4]] and listed("1,2.5") == [1, 2.5]


@given(st.floats(0, 1e30), st.lists(st.integers(1, 99)), st.text("a\\\"'é😀\n$ ", min_size=1))
def test_an_experiment_equals_its_toml(tmp_path_factory, ridge, hidden, name):
    changes = {"cost.ridge": ridge, "model.hidden": hidden, "process.path": f"/{name}"}
    (experiment,) = varied("paper", ['output.compare=["descent"]'], [changes])
    assert (experiment["cost"]["ridge"], experiment["process"]["path"]) == (ridge, f"/{name}")
    file = tmp_path_factory.getbasetemp() / "written.toml"
    file.write_text(toml(experiment), "utf-8")
    assert experiments.load(file) == experiment


def test_distributed_leaves_finding_the_hosts_to_jax(file, tmp_path, capsys):
    with mock.patch.object(jax.distributed, "initialize", side_effect=ValueError("None.")) as join:
        assert command("sweep", file, "--out", tmp_path, "--distributed") == 2
    join.assert_called_once_with()
    assert "Cannot join the other hosts" in capsys.readouterr().err


def test_two_hosts_of_two_devices_finish_a_sweep_to_the_serial_result(file, serial, unfinished):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    unused = unfinished.parent / "unused"
    env = os.environ | dict(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
    env |= dict(JAX_ENABLE_COMPILATION_CACHE="false", JAX_COMPILATION_CACHE_DIR=unfinished.parent)
    env |= dict(JAX_DISABLE_MOST_OPTIMIZATIONS="1", JAX_COORDINATOR_BIND_ADDRESS=address)
    main = sys.executable, "-c", "import sys, gcl_dyn.cli; sys.exit(gcl_dyn.cli.main())"
    words = "sweep", file, *WORDS, "--coordinator", address, "--processes", "2"
    hosts = [
        subprocess.Popen([*main, *words, "--rank", str(i), "--out", out], env=env)
        for i, out in enumerate([unfinished, unused])
    ]
    try:
        assert [host.wait(300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    xarray.testing.assert_allclose(experiments.open_result(unfinished), serial, rtol=1e-9)
    assert sorted(os.listdir(unfinished)) == ["result.nc", "summary.json"] and not unused.exists()
