import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray

import gcl_dyn as gcl
from gcl_dyn import experiments
from gcl_dyn.cli import main
from gcl_dyn.experiments._learners import candidates
from gcl_dyn.experiments._scores import headline

FILE = """
preset = "class-incremental"
seeds = 3
process.path = "graph.npz"
solver.descent_steps = 30
replay.per_class = 2

[learners.fine-tuning]
[learners.mine]
tune = { "solver.learning_rate" = [0.0, 0.1] }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng, y = tmp_path_factory.mktemp("compare"), np.random.default_rng(0), np.arange(80) % 4
    arrays = {}
    for name, matrix in (
        ("adj", np.roll(np.eye(80), 4, 0)),
        ("attr", np.eye(4)[y] + 0.3 * rng.random((80, 4))),
    ):
        csr = scipy.sparse.csr_array(matrix)
        arrays |= {f"{name}_{k}": getattr(csr, k) for k in ("data", "indices", "indptr", "shape")}
    np.savez(folder / "graph.npz", labels=y, **arrays)
    (folder / "study.toml").write_text(FILE)
    return folder


def test_learners_are_tuned_paired_tabled_and_resumed(folder, capsys, monkeypatch):
    monkeypatch.setattr("gcl_dyn.cli._cache_compilations", lambda: None)
    command = ["compare", str(folder / "study.toml"), "--out", str(folder / "out")]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "solver.learning_rate = 0.1" in printed and "gain over fine-tuning" in printed

    scores = xarray.load_dataset(folder / "out" / "scores.nc")
    summary = json.loads((folder / "out" / "mine" / "summary.json").read_text())
    mine, tuned = (scores.average_performance.sel(learner=name) for name in ("mine", "fine-tuning"))
    assert mine.values.tolist() == summary["average_performance"]["per_seed"]
    assert mine.mean() > 0.9 and tuned.mean() < 0.7
    table = pd.read_csv(folder / "out" / "table.csv", index_col="learner")
    assert table.gain["mine"] == pytest.approx(float((mine - tuned).mean()))
    assert table.memory_bytes.tolist() == [0, summary["memory_bytes"]]
    assert (folder / "out" / "comparison.png").read_bytes().startswith(b"\x89PNG")
    assert "learning.png" in [file.name for file in experiments.redraw(folder / "out" / "mine")]

    # A saved model takes the data as they are in the file, and scales them itself.
    graph, trained = (
        gcl.datasets.read(folder / "graph.npz"),
        experiments.load_model(folder / "out" / "mine", 0),
    )
    larger = graph._replace(nodes=graph.nodes | dict(x=9 * graph.nodes["x"]))
    np.testing.assert_allclose(trained(larger), trained(graph), atol=1e-6)
    assert (trained.classes[trained(graph).argmax(1)] == graph.nodes["y"]).mean() > 0.9

    monkeypatch.setattr("gcl_dyn.dynamics.solve", None)  # all of it is on disk
    assert main(command) == 0 and capsys.readouterr().out == printed
    assert main([*command, "--set", "solver.descent_steps=5"]) == 2
    assert "learners.fine-tuning" in capsys.readouterr().err
    assert main([*command, "--set", "seeds=2", "--learners", "joint"]) == 2
    assert "another comparison" in capsys.readouterr().err


def test_every_built_in_learner_builds_on_the_same_stream(folder):
    names = [
        "joint",
        "limited-history",
        "replay",
        "game",
        "er-gnn",
        "a-gem",
        "cat",
        "ewc",
        "mas",
        "twp",
        "lwf",
        "as-given",
    ]
    found = candidates(folder / "study.toml", [], names)
    first = found["as-given"][0].experiment
    for (_, experiment), *_ in found.values():
        assert all(experiment[name] == first[name] for name in ("process", "evaluation", "seeds"))
        experiments.build(experiment)
    assert found["er-gnn"][1].experiment["replay"]["per_class"] == 2
    assert "replay" not in found["ewc"][0].experiment


@pytest.mark.parametrize(
    ("settings", "names", "message"),
    [
        ([], ["ours"], "no learner 'ours'"),
        ([], ["mine", "mine"], "only once"),
        (["learners.mine.process.order=random"], None, "mine: process.order must be the same"),
        (["learners.mine.solver.rate=1"], None, "learners.mine: solver.rate is not a key"),
        (["learners.@sum.policy.rate=1"], None, "letters, digits"),
    ],
)
def test_mistakes_are_named(folder, settings, names, message):
    with pytest.raises(gcl.InputError, match=message):
        candidates(folder / "study.toml", settings, names)


def test_a_built_in_learner_is_what_its_name_says(folder):
    base = ["cost.memory=window", "replay.kind=er-gnn", "replay.rule=influence", "penalty.kind=ewc"]
    found = candidates(folder / "study.toml", base, ["joint", "replay"])
    joint, replay = (each[0].experiment for each in found.values())
    assert joint["cost"]["memory"] == "mean" and "penalty" not in joint
    assert (replay["replay"]["rule"], replay["replay"]["hops"]) == ("random", None)


def test_the_preset_survives_natural_changes():
    changes = ["process.path=x", "model.kind=gcn", "policy.radius.features=0.3"]
    experiment = experiments.load("class-incremental", changes)
    assert experiment["model"]["init"] == "glorot"  # from zeros a hidden layer never learns
    assert experiment["policy"]["radius"]["features"] == 0.3


def test_a_long_stream_is_judged_on_all_its_pieces(folder, monkeypatch):
    monkeypatch.setattr("gcl_dyn.dynamics._solution.MOST_TASKS", 2)
    changes = ["process.kind=class-stream", "process.pieces=4", "process.overlap=0.01", "seeds=1"]
    found = candidates(folder / "study.toml", changes, "fine-tuning")
    result = experiments.solve(found["fine-tuning"][0].experiment)
    assert "performance" not in result and result.test_score[1:].mean() > 0.9
    assert headline(result, "test")[1] < 0.7 > headline(result, "validation")[1]
