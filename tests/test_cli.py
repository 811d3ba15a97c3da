import errno
import json
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import xarray

import gcl_dyn as gcl
from gcl_dyn import experiments
from tests.experiments.helpers import case, command, run, undrawn

FILES = ["result.nc", "summary.json", "value.png"]
EXPERIMENT = """
precision = "float64"
[process]
path = "graph.npz"
[model]
kind = "sgc"
init = "glorot"
[cost]
loss = "squared"
[policy]
kind = "game"
moves = ["weights"]
[solver]
kind = "stackelberg"
descent_steps = 20
optimizer = "sgd"
learning_rate = 0.1
batch_size = 4
"""


def save_graph(folder, seed=0):
    """Three tasks, on a ring whose classes show in the features."""
    generator, ring = np.random.default_rng(seed), np.arange(12)
    y = generator.integers(2, size=(3, 12))
    x = y[..., None] + generator.normal(size=(3, 12, 2))
    edges = dict(senders=ring, receivers=np.roll(ring, 1))
    np.savez(
        folder / "graph.npz",
        t=[1e6, 1e6 + 1, 1e6 + 2],
        x=x,
        y=y,
        **edges,
        train=ring < 8,
        test=ring >= 8,
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "a.toml").write_text(EXPERIMENT)
    save_graph(folder)
    assert run(folder / "a.toml", folder / "out") == 0
    return folder


@pytest.fixture
def finished(original, tmp_path, monkeypatch):
    """The working directory is a copy of an experiment, with its results in `out`."""
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy"))
    with undrawn():
        yield tmp_path / "copy" / "out"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text(), parse_constant=pytest.fail)


def test_help_does_not_import_jax():
    code = """
import sys, gcl_dyn.cli
try: gcl_dyn.cli.main(["--help"])
finally: print("jax" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "inspect" in done.stdout and done.stdout.endswith("False\n")


def test_run_writes_three_files(finished):
    assert sorted(contents(finished)) == FILES
    assert (finished / "value.png").read_bytes().startswith(b"\x89PNG")
    result, summary = xarray.load_dataset(finished / "result.nc"), summary_of(finished)
    assert result.t.values.tolist() == [1e6, 1e6 + 1, 1e6 + 2, 1e6 + 3]
    assert result.weights.dims == ("t", "parameter") and result.attrs["format_version"] == 1
    assert summary["experiment"]["cost"]["memory"] == "mean"
    assert summary["versions"]["jax"] == jax.__version__ and summary["device"]
    assert set(summary["seconds"]) == {"compile", "run"}

    arguments = experiments.build(experiments.load("a.toml"))
    matrix = gcl.solve(**arguments, checkpoint="alone").performance()  # compiled as the run was
    final, change = matrix[-1].mean(), (matrix[-1] - matrix.diagonal())[:-1].mean()
    assert summary["average_performance"]["per_seed"] == [pytest.approx(final)]
    assert summary["average_forgetting"]["mean"] == pytest.approx(change)


def test_a_member_equals_a_lone_run(finished, tmp_path):
    assert run("a.toml", tmp_path / "many", "seeds=2", "seed=6") == 0
    assert run("a.toml", tmp_path / "one", "seed=7") == 0
    many, one = (xarray.load_dataset(tmp_path / name / "result.nc") for name in ("many", "one"))
    assert many.weights.dims == ("seed", "t", "parameter")
    xarray.testing.assert_equal(many.sel(seed=7, drop=True), one)
    assert (many.value[0, 0] != many.value[1, 0]).item()
    scores = summary_of(tmp_path / "many")["average_performance"]
    assert len(scores["per_seed"]) == 2 and scores["mean"] == np.mean(scores["per_seed"])


def test_compared_policies_equal_their_own_runs(finished, tmp_path):
    assert run("a.toml", tmp_path / "all", "output.compare=['descent', 'optimal']") == 0
    compared = experiments.open_result(tmp_path / "all").compared_value
    assert compared.compared.values.tolist() == ["Descent (Stackelberg)", "Optimal"]
    descent = experiments.solve(experiments.load("a.toml", ["policy.kind=descent"]))
    np.testing.assert_allclose(compared[0].sel(compared_t=descent.t), descent.value, 1e-10)
    assert compared[1, 0] < compared[0, 0]


def test_shifts_and_the_remainder_are_saved_and_drawn(finished):
    assert (
        run("a.toml", finished, "output.shifts=true", "output.remainder=true", overwrite=True) == 0
    )
    result = experiments.open_result(finished)
    total = sum(result[f"shifted_{part}"] for part in gcl.dynamics.PARTS)
    np.testing.assert_allclose(total, result.loss - result.loss[0], atol=1e-6)
    assert result.remainder[1] != 0
    assert command("plot", finished) == 0
    assert {"terms.png", "cumulated.png", "shifts.png", "performance.png"} < set(contents(finished))
    assert run("a.toml", finished, overwrite=True) == 0
    assert sorted(contents(finished)) == FILES  # no figure of the old result stays behind


def test_a_finished_experiment_is_left_as_it_is(finished, capsys):
    before = {file: file.stat().st_mtime_ns for file in finished.iterdir()}
    assert run("a.toml", finished) == 0
    assert {file: file.stat().st_mtime_ns for file in finished.iterdir()} == before
    assert "already" in capsys.readouterr().out


@pytest.mark.parametrize("name", FILES)
def test_an_unfinished_experiment_is_run_again(finished, name):
    (finished / name).unlink()
    assert run("a.toml", finished) == 0
    assert sorted(contents(finished)) == FILES


def test_a_truncated_result_is_reported_and_made_again(finished, capsys):
    os.truncate(finished / "result.nc", 500)
    assert command("plot", finished) == 2 and "result.nc is damaged" in capsys.readouterr().err
    assert run("a.toml", finished) == 0 and command("plot", finished) == 0


def test_a_newer_format_is_refused(finished, capsys):
    newer = experiments.open_result(finished).assign_attrs(format_version=2)
    newer.to_netcdf(finished / "result.nc")
    assert command("plot", finished) == 2 and "format 2" in capsys.readouterr().err
    before = contents(finished)
    assert run("a.toml", finished) == 2 and "format 2" in capsys.readouterr().err
    assert contents(finished) == before


@pytest.mark.parametrize("change", ["setting", "data", "foreign"])
def test_other_results_are_replaced_only_on_request(finished, change, capsys):
    settings = ["cost.ridge=0.5"] * (change == "setting")
    if change == "data":
        save_graph(finished.parent, seed=1)
    if change == "foreign":
        (finished / "summary.json").write_text('{"mine": 1}')
    before = contents(finished)
    assert run("a.toml", finished, *settings) == 2
    assert "--overwrite" in capsys.readouterr().err and contents(finished) == before
    assert run("a.toml", finished, *settings, overwrite=True) == 0
    assert contents(finished)["summary.json"] != before["summary.json"]


def test_a_full_disk_loses_nothing(finished, monkeypatch, capsys):
    def fsync(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(finished)
    monkeypatch.setattr(os, "fsync", fsync)
    assert run("a.toml", finished, "seed=1", overwrite=True) == 2
    assert "No space left" in capsys.readouterr().err and contents(finished) == before


def test_a_numerical_failure_exits_with_1_and_names_the_time(finished, tmp_path, capsys):
    assert run("a.toml", tmp_path / "bad", "solver.learning_rate=1e30") == 1
    assert "t = 1000001" in capsys.readouterr().err and not (tmp_path / "bad").exists()


@pytest.mark.parametrize(
    ("experiment", "setting", "message"),
    [
        ("drift", "cost.rigde=1", "cost.rigde"),
        ("drift", "policy.rate=-1", "policy.rate"),
        ("paper", "seed=1", "process.path"),
        ("paper", "process.path=nowhere", "nowhere"),
        ("drfit", "seed=1", "the presets are"),
        (case("descent-hold").with_name("graph.npz"), "seed=1", "as process.path"),
    ],
)
def test_a_mistake_exits_with_2_and_one_line(experiment, setting, message, tmp_path, capsys):
    assert run(experiment, tmp_path / "out", setting) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_out_must_be_a_folder(finished, capsys):
    assert run("a.toml", "a.toml/out") == 2 and "Cannot write" in capsys.readouterr().err


def test_inspect(finished, capsys):
    assert command("inspect", "graph.npz", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found.items() >= dict(vertices=12, edges=12, features=2, classes=2, snapshots=3).items()
    assert command("inspect", "graph.npz") == 0
    assert ["vertices", "12"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    assert command("inspect", case("game-flow").parent / "missing") == 2


def test_columns_with_other_names_can_be_named_where_the_message_says(tmp_path, capsys):
    table, file = tmp_path / "calls.csv", tmp_path / "a.toml"
    table.write_text("Caller;Callee;Call date\nZoë;Bo;2024-01-08\nBo;Al;2024-01-09\n", "utf-8")
    file.write_text('process = { kind = "events", path = "calls.csv" }')
    assert run(file, tmp_path / "out") == 2 and "table process.read" in capsys.readouterr().err
    assert command("inspect", table) == 2 and "after --read" in capsys.readouterr().err
    options = "source=Caller", "target=1", "time=Call date"
    assert command("inspect", table, "--json", "--read", *options) == 0
    assert json.loads(capsys.readouterr().out).items() >= dict(vertices=3, events=2).items()
    assert command("inspect", table, "--read", "sorce=Caller") == 2
    assert "sorce" in capsys.readouterr().err


def test_an_empty_experiment_file_is_refused(tmp_path, capsys):
    (tmp_path / "a.toml").touch()
    assert run(tmp_path / "a.toml", tmp_path / "out") == 2 and "empty" in capsys.readouterr().err


@pytest.mark.parametrize("seeds", [1, 2])
def test_run_says_on_which_dates_and_why_the_loss_rose_most(finished, seeds, monkeypatch, capsys):
    result = experiments.open_result(finished)
    result.attrs |= dict(date="2024-01-08T00:00:00", seconds_per_unit=7 * 86400.0)
    totals = dict(features=[0, 1, 1.5, 1.5], edges=[0, 0, 2, 3], weights=[0, 9, 0, 0])
    for part in gcl.dynamics.PARTS:
        result[f"shifted_{part}"] = "t", np.array(totals.get(part, [0] * 4), float)
    result = result if seeds == 1 else result.expand_dims(seed=seeds)
    monkeypatch.setattr("gcl_dyn.experiments._run.solve_seeds", lambda *_: result)
    assert run("a.toml", finished, overwrite=True) == 0
    printed = capsys.readouterr().out
    assert "L(2024-01-08) of" in printed
    assert "2024-01-15 to 2024-01-22: edges +2, features +0.5\n" in printed


def test_info(capsys):
    assert command("info") == 0
    assert jax.__version__ in capsys.readouterr().out


@undrawn()
def test_the_class_incremental_preset_learns_cora(data, tmp_path):
    assert run("class-incremental", tmp_path, f"process.path={data / 'planetoid_cora'}") == 0
    summary = summary_of(tmp_path)
    assert summary["policy"].startswith("Game") and summary["average_performance"]["mean"] >= 0.9
