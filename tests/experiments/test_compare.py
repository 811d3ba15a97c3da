import json
import tomllib
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray

import gcl_dyn as gcl
from gcl_dyn import experiments
from gcl_dyn.experiments._compare import _compare
from gcl_dyn.experiments._compare._learners import candidates
from gcl_dyn.experiments._kinds import KINDS
from gcl_dyn.experiments._scores import headline
from tests.experiments.helpers import case, command, undrawn

FILE = """
preset = "class-incremental"
seeds = 3
process.path = "graph.npz"
solver.descent_steps = 30
replay.per_class = 2

[learners.fine-tuning]
[learners.mine]
policy.kind = "descent"
replay.kind = "class-balanced"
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


@undrawn()
def test_learners_are_tuned_paired_tabled_and_resumed(folder, capsys, monkeypatch):
    words = "compare", folder / "study.toml", "--out", folder / "out"
    assert command(*words) == 0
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
    assert gcl.plot.figure(scores, "comparison").axes and (folder / "out/comparison.png").exists()
    assert "learning" in gcl.plot.available(experiments.open_result(folder / "out" / "mine"))

    # A saved model takes the data as they are in the file, and scales them itself.
    graph, trained = (
        gcl.datasets.read(folder / "graph.npz"),
        experiments.load_model(folder / "out" / "mine", 0),
    )
    larger = graph._replace(nodes=graph.nodes | dict(x=9 * graph.nodes["x"]))
    np.testing.assert_allclose(trained(larger), trained(graph), atol=1e-6)
    assert (trained.classes[trained(graph).argmax(1)] == graph.nodes["y"]).mean() > 0.9

    monkeypatch.setattr("gcl_dyn.dynamics.solve", None)  # all of it is on disk
    assert command(*words) == 0 and capsys.readouterr().out == printed
    assert command(*words, "--set", "solver.descent_steps=5") == 2
    assert "learners.fine-tuning" in capsys.readouterr().err
    assert command(*words, "--set", "seeds=2", "--learners", "joint") == 2
    assert "another experiment" in capsys.readouterr().err
    monkeypatch.setattr("gcl_dyn.experiments._folder.RELEASE", "99")
    (folder / "out" / "summary.json").unlink()  # as if it had been cut short
    assert command(*words) == 2 and "must not mix" in capsys.readouterr().err


class Scaled(gcl.policies.AbstractPolicy):
    rate: jax.Array
    factor: jax.Array
    bound: None = None

    def __init__(self, factor=1.0, rate=1.0):
        self.factor, self.rate = np.asarray(float(factor)), np.asarray(rate)

    def gradient(self, batch, parameters, step=None):
        cost, gradient = batch.gradient(parameters)
        return cost, jax.tree.map(lambda part: self.factor * part, gradient)


@pytest.fixture
def registry():
    with mock.patch.dict(KINDS, {family: dict(kinds) for family, kinds in KINDS.items()}):
        yield


@undrawn()
def test_a_users_class_is_tuned_and_compared_like_a_built_in_one(folder, registry, monkeypatch):
    own = dict(policy=dict(kind="scaled"), cost=dict(memory="none"), tune={"policy.factor": [0, 1]})
    study = tomllib.loads(FILE) | dict(seeds=5, learners={"fine-tuning": {}, "own": own})
    study["process"]["path"] = folder / "graph.npz"
    with pytest.raises(gcl.InputError, match=r"policy\.kind must be one of"):
        experiments.compare(study, folder / "own")
    experiments.register("scaled", Scaled)
    scores = experiments.compare(study, folder / "own")
    assert scores.chosen.values.tolist() == ["", "policy.factor = 1"]
    assert scores.gain.shape == (2, 5) and not scores.gain.any()
    plain, own = (experiments.open_result(folder / "own" / name) for name in study["learners"])
    np.testing.assert_allclose(own.weights, plain.weights, atol=1e-5)

    monkeypatch.setattr("gcl_dyn.dynamics.solve", None)  # all of it is on disk
    assert experiments.table(experiments.compare(study, folder / "own")) == experiments.table(
        scores
    )
    monkeypatch.setattr(Scaled, "gradient", lambda self, batch, parameters, step=None: None)
    with pytest.raises(gcl.InputError, match=r"learners\.own: .* other code"):
        experiments.compare(study, folder / "own")


def test_a_registered_class_gets_its_table_and_a_key_that_follows_the_seed(registry):
    class Anchored(gcl.EWC):
        def __init__(self, pull, *, key):
            super().__init__(2 * pull, key=key)

    experiments.register("anchored", Anchored)
    tables = dict(process=dict(path=case("descent-hold").with_name("graph.npz")))
    experiment = experiments.load(tables, ["penalty.kind=anchored", "penalty.pull=3"])
    first, second = (experiments.build(experiment, i)["penalty"] for i in range(2))
    assert type(first) is Anchored and first.strength == 6 and first.key != second.key
    for name, cls, message in (("ewc", Anchored, "none of ewc"), ("a", gcl.EWC(), "a subclass")):
        with pytest.raises(gcl.InputError, match=message):
            experiments.register(name, cls)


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


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("learners.mine.tune={'solver.learning_rate'=[1, -1]}", "solver.learning_rate must be"),
        ("learners.mine.policy.kind=optimal", "do not apply to it"),
        ("process.split=[0.8, 0, 0.2]", "tuned on validation data"),
    ],
)
def test_a_mistake_in_the_last_learner_is_found_before_any_is_run(folder, setting, message):
    settings = ["learners.mine.tune={'cost.ridge'=[0, 1]}", setting]
    with (
        mock.patch.object(_compare, "run", side_effect=AssertionError),
        pytest.raises(gcl.InputError, match=f"learners.mine: .*{message}"),
    ):
        experiments.compare(folder / "study.toml", folder / "unused", settings=settings)
    assert not (folder / "unused").exists()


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
    monkeypatch.setattr("gcl_dyn.analysis._tasks.MOST_TASKS", 2)
    changes = ["process.kind=class-stream", "process.pieces=4", "process.overlap=0.01", "seeds=1"]
    found = candidates(folder / "study.toml", changes, "fine-tuning")
    result = experiments.solve(found["fine-tuning"][0].experiment)
    assert result.weights.dtype == np.float32 and jax.config.jax_enable_x64  # for the solve alone
    assert "performance" not in result and result.test_score[1:].mean() > 0.9
    assert headline(result, "test")[1] < 0.7 > headline(result, "validation")[1]
