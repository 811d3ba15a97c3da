import re

import equinox as eqx
import jax
import numpy as np
import pytest

import gcl_dyn as gcl
from gcl_dyn import InputError, experiments
from gcl_dyn.experiments._kinds import KINDS
from gcl_dyn.experiments._timing import covered
from tests.experiments.helpers import case

SMALL = ["process.vertices=12", "process.degree=2"]


def built(*settings, source="drift", member=0):
    return experiments.build(experiments.load(source, settings), member)


def same(first, second):
    return bool(eqx.tree_equal(first, second))


def test_tables_become_their_classes():
    arguments = built(
        "replay.per_class=3", "evaluation.memory=window", source=case("game-discrete")
    )
    assert isinstance(arguments["solver"], gcl.Stackelberg)
    assert (arguments["solver"].descent_steps, arguments["replay"].per_class) == (25, 3)
    assert (arguments["cost"].memory, arguments["evaluation"].memory) == ("integral", "window")
    assert arguments["policy"].radius["edges"] == 0.8 and arguments["policy"].key is None


def test_the_follower_gets_a_key_only_for_a_random_start():
    assert built("policy.random_start=true", source=case("game-flow"))["policy"].key is not None


@pytest.mark.parametrize("kind", [name for name in KINDS["solver"] if name != "stackelberg"])
def test_diffrax_solvers_go_by_their_names(kind):
    solver = built(f"solver.kind={kind}", source=case("game-flow"))["solver"]
    assert type(solver).__name__.lower() == kind


def test_a_member_is_a_lone_run_with_its_seed():
    member, lone, other = built(*SMALL, "seed=3", member=2), built(*SMALL, "seed=5"), built(*SMALL)
    for part in ("process", "model"):
        assert same(member[part], lone[part]) and not same(member[part], other[part])


def test_streams_are_separate():
    first = built(*SMALL, "solver.kind=stackelberg", "replay.per_class=1")
    assert same(first["process"], built(*SMALL, "model.kind=gcn")["process"])
    assert same(first["model"], built(*SMALL, "process.edge_drift=0")["model"])
    assert (
        jax.random.key_data(first["solver"].key) != jax.random.key_data(first["replay"].key)
    ).any()


def test_a_wrapped_process_keeps_its_path():
    inner = dict(vertices=12, degree=2, features=8, classes=3)
    wrapped, alone = (
        experiments.build(experiments.load(dict(process=table)))["process"]
        for table in (dict(kind="recurring", process=inner), inner)
    )
    assert isinstance(wrapped, gcl.processes.Recurring)
    np.testing.assert_allclose(wrapped.graph(0.0).nodes["x"], alone.graph(0.0).nodes["x"])


def test_save_times_are_the_datas_own(tmp_path):
    arrays = dict(np.load(case("descent-hold").parent / "graph.npz"))
    start, times = 1e9 + 0.1, 0.1 * np.arange(len(arrays["t"]))
    np.savez(tmp_path / "late.npz", **arrays | dict(t=start + times))
    path, ends = f"process.path={tmp_path / 'late.npz'}", [start, start + 0.1 * len(times)]
    arguments = built(path, f"solver.save_at={ends}", source=case("descent-hold"))
    assert arguments["save_at"].tolist() == [0, arguments["process"].t1]
    with pytest.raises(InputError, match=r"solver\.save_at has 0, .* from 1000000000\.1"):
        built(path, source=case("descent-hold"))


def test_events_are_read_with_options(tmp_path):
    (tmp_path / "a.csv").write_text("u,v,day\na,b,2024-03-01\nb,c,2024-03-02\nc,a,2024-03-04\n")
    table = dict(kind="events", path=str(tmp_path / "a.csv"), window="1d", split=[1, 0, 0])
    table["read"] = dict(source="u", target="v", time="day")
    process = experiments.build(experiments.load(dict(process=table)))["process"]
    assert process.pieces == 3 and process.outline.clock.date.startswith("2024-03-01")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cost.ridge=-1", "cost.ridge must be at least 0"),
        ("policy.radius.edge=1", "policy: A key of radius"),
        ("model.init=ones", "model.init must be one of"),
        ("solver.rtol=0", "solver.rtol must be above 0"),
        ("process.classes=1", "process.classes must be"),
        ("output.compare=[{kind='optimal', effort=-1}]", "output.compare[0].effort must be"),
    ],
)
def test_a_bad_value_names_its_key_before_anything_compiles(setting, message):
    compiled = []

    def listen(event, *_, **details):
        compiled.extend([details] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_time_span_listener(listen)
    try:
        with pytest.raises(InputError, match=re.escape(message)):
            built(setting, "process.vertices=37")
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
    assert not compiled


def test_data_of_another_kind_say_which():
    with pytest.raises(InputError, match=r"Set process\.kind to 'snapshots'"):
        built("process.kind=class-incremental", source=case("descent-hold"))


def test_nested_spans_count_once():
    assert covered([(5, 6), (0, 3), (1, 2), (2.5, 4)]) == 5


def test_leaving_out_moves_of_zero_radius_keeps_the_game():
    radius = dict(features=0.3, edges=0.0, weights=0.1)
    lean = built(*SMALL, "policy.radius={features=0.3, edges=0, weights=0.1}", "policy.beta=2")
    assert lean["policy"].moves == ("features", "weights")

    def field(policy):
        term = gcl.GCLTerm(lean["process"], lean["model"], lean["cost"], policy)
        return term.vf(1.0, gcl.State(term.problem.initial + 0.1, 0.0), None).weights

    full = gcl.Game(lean["policy"].rate, radius=radius, beta=2)
    np.testing.assert_allclose(field(lean["policy"]), field(full), atol=1e-6)
