import json
import re
import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn import InputError, experiments
from gcl_dyn.experiments._keys import Registered
from gcl_dyn.experiments._kinds import KINDS
from gcl_dyn.experiments._load import PRESETS
from tests.experiments.helpers import REFERENCE, case

PATH = f"process.path={REFERENCE / 'descent-hold' / 'graph.npz'}"
NEEDS = {"drift": [], "class-incremental": [PATH], "paper": [PATH]}


def test_the_presets():
    assert list(PRESETS) == sorted(NEEDS)
    paper = experiments.load("paper", [PATH])
    assert (paper["cost"]["memory"], paper["cost"]["current"]) == ("integral", 0)
    assert (paper["policy"]["kind"], paper["policy"]["norm"]) == ("game", "euclidean")
    assert paper["solver"]["kind"] == "stackelberg" and paper["solver"]["batch_size"]


@pytest.mark.parametrize(
    ("table", "kind"), [(t, k) for t in ("process", "model", "policy", "solver") for k in KINDS[t]]
)
@pytest.mark.parametrize("preset", NEEDS)
def test_any_kind_can_be_set_on_any_preset(preset, table, kind):
    reads = "path" in KINDS[table][kind].keys if table == "process" else preset != "drift"
    experiment = experiments.load(preset, [PATH] * reads + [f"{table}.kind={kind}"])
    assert experiment[table]["kind"] == kind
    assert experiments.load(experiment) == experiment == json.loads(json.dumps(experiment))


def test_a_new_kind_drops_only_the_keys_of_the_old_one():
    policy = experiments.load(case("game-flow"), ["policy.kind=descent"])["policy"]
    assert policy == dict(kind="descent", rate=2.0, bound=None)


@given(st.permutations(["model.hidden=[3]", "model.kind=gcn", "seed=4", "policy.radius.edges=0.5"]))
def test_the_order_of_settings_does_not_matter(settings):
    experiment = experiments.load("drift", settings)
    model = dict(kind="gcn", hidden=[3], activation="tanh", bias=False, init="glorot")
    assert (experiment["model"], experiment["seed"]) == (model | dict(head=None, dropout=0), 4)
    assert experiment["policy"]["radius"] == dict(features=0.2, edges=0.5, weights=0)


def test_optimal_drops_what_only_a_learner_has():
    experiment = experiments.load("paper", [PATH, "policy.kind=optimal"])
    assert experiment["solver"]["kind"] == "tsit5" and "batch_size" not in experiment["solver"]


def test_no_memory_keeps_the_current_task_in_the_cost():
    assert experiments.load("paper", [PATH, "cost.memory=none"])["cost"]["current"] == 1


def test_terms_are_on_by_default_for_flows_only():
    assert experiments.load({})["output"]["terms"] == "auto"
    assert experiments.load(dict(solver=dict(kind="stackelberg")))["output"]["terms"] is False


def test_compared_policies_share_the_rate_and_never_repeat_the_main_one():
    (descent, _) = experiments.load("drift", ["policy.rate=7"])["output"]["compare"]
    assert (descent["kind"], descent["rate"]) == ("descent", 7)
    for main, left in (("descent", "optimal"), ("optimal", "descent")):
        others = experiments.load("drift", [f"policy.kind={main}"])["output"]["compare"]
        assert [other["kind"] for other in others] == [left]


def test_paths_are_relative_to_the_file_or_else_to_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = case("descent-hold")
    assert experiments.load(file)["process"]["path"] == str(file.parent / "graph.npz")
    assert experiments.load(file, ["process.path=2024"])["process"]["path"] == str(
        tmp_path / "2024"
    )


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = '[policy]\nkind = "game"\nrate = 3\n'
    (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert experiments.load(tmp_path / "a.toml") == experiments.load(tomllib.loads(text))


def test_tables_from_python_may_hold_numpys_numbers_and_paths_but_no_objects(tmp_path):
    tables = dict(cost=dict(ridge=np.float32(0.5)), process=dict(path=tmp_path))
    experiment = experiments.load(tables)
    assert (experiment["cost"]["ridge"], experiment["process"]["path"]) == (0.5, str(tmp_path))
    with pytest.raises(InputError, match=r"learners\.a\.policy must be .* experiments\.register"):
        experiments.load(dict(learners=dict(a=dict(policy=object()))))


def test_bad_toml_names_the_file_and_the_line(tmp_path):
    (tmp_path / "a.toml").write_text("seed = 1\n[policy]\nkind = game\n")
    with pytest.raises(InputError, match=r"a\.toml.*line 3"):
        experiments.load(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cost.rigde=1", "cost.rigde is not a key. Did you mean cost.ridge?"),
        ("polcy.rate=1", "polcy is not a key"),
        ("cost.kind=mean", "cost.kind is not a key"),
        ("model.hidden=[1]", "model.hidden does not apply to the kind 'sgc'"),
        ("policy.kind=greedy", "policy.kind must be one of"),
        ("policy.kind=[1]", "policy.kind must be one of"),
        ("policy.rate=fast", "policy.rate cannot be 'fast'"),
        ("policy.rate=nan", "policy.rate must be finite"),
        ("model.bias=1", "model.bias cannot be 1"),
        ("model.hops=1.5", "model.hops cannot be"),
        ("cost=3", "cost must be a table"),
        ("policy.rate.a=3", "Cannot set policy.rate.a"),
        ("seeds=0", "seeds must be"),
        ("precision=16", "precision must be"),
        ("process.kind=events", "process.path is missing"),
        ("output.terms=yes", "output.terms cannot be"),
        ("output.compare=[{kind='game', rat=1}]", "output.compare[0].rat is not a key"),
        ("seed", "--set takes table.key=value"),
    ],
)
def test_a_mistake_names_its_key(setting, message):
    with pytest.raises(InputError, match=re.escape(message)):
        experiments.load("drift", [setting])


@pytest.mark.parametrize(
    "table", [name for name in KINDS if name not in ("augment", "quadrature", "head")]
)
def test_every_key_refuses_a_wrong_type(table):
    for name, kind in KINDS[table].items():
        if isinstance(kind, Registered):  # by a page of the docs, and its keys take any type
            continue
        head = {} if name is None else dict(kind=name)
        head |= dict(path="data") if "path" in kind.keys else {}
        for key in kind.keys:
            with pytest.raises(InputError, match=f"{table}.{key} "):
                experiments.load({table: head | {key: [[["x"]]]}})
