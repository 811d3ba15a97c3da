import io
import json
import shutil
from unittest import mock

import numpy as np
import optuna
import pytest
import xarray
from optuna.storages.journal import JournalFileBackend

import gcl_dyn as gcl
from gcl_dyn import experiments, plot
from gcl_dyn.experiments import Range, _folder
from gcl_dyn.experiments._search import _search
from gcl_dyn.experiments._search._journal import Journal, finished_trial
from gcl_dyn.experiments._search._space import Space
from tests.experiments import tiny
from tests.experiments.helpers import command, undrawn
from tests.experiments.tiny import RATE, contents

OVER = {RATE: Range(1e-3, 1e2, log=True), "cost.ridge": Range(0, 1), "cost.current": [0.5, 1]}
WORDS = ["--over", f"{RATE}=log:1e-3..1e2", "cost.ridge=0..1", "cost.current=[0.5,1]", "--batch", 6]


def searched(file, folder=None, trials=20, over=OVER, **options):
    return experiments.search(file, over, folder, trials=trials, batch=6, **options)


@pytest.fixture(scope="module", autouse=True)
def few_executables():
    """Keep them, since the sweeps' tests come next."""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("search"))


@pytest.fixture(scope="module")
def found(file):
    with tiny.compilations() as compiled:
        best, trials = searched(file, file.parent / "out")
    assert compiled.count("jit(_run)") == 1
    return best, trials


@pytest.fixture
def finished(file, found, tmp_path):
    return shutil.copytree(file.parent / "out", tmp_path / "out")


def test_the_best_experiment_scores_what_the_search_says(found, finished):
    best, trials = found
    assert experiments.load(finished / "best.toml") == best
    assert best["solver"]["learning_rate"] == trials[RATE][trials["score"].argmax("trial")]
    solutions = [gcl.solve(**experiments.build(best, i)) for i in range(2)]
    by_hand = np.mean([solution.performance("validation")[-1] for solution in solutions])
    np.testing.assert_allclose(trials["score"].max(), by_hand)
    assert len(set(trials["cost.ridge"].values)) == 20  # though its ends were whole numbers

    failed = trials.sel(trial=~trials.successful)
    assert 0 < failed.sizes["trial"] < 20 and failed["score"].isnull().all()
    assert all("learning rate" in message for message in failed.failure.values)


def test_optuna_reads_the_storage_and_the_figures_are_there(found, finished):
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(finished / "journal.log")))
    study = optuna.load_study(study_name="search", storage=storage)
    summary = json.loads((finished / "summary.json").read_text())
    assert study.best_params == summary["best"]["setting"] and len(study.trials) == 20
    xarray.testing.assert_identical(experiments.open_result(finished), found[1])
    for name in ("spread.png", "importance.png"):
        assert (finished / name).read_bytes().startswith(b"\x89PNG")


def test_test_labels_change_nothing(found, tmp_path):
    _, trials = searched(tiny.save(tmp_path, flip_test_labels=True))
    xarray.testing.assert_equal(trials, found[1])
    assert not any("test" in name for name in trials.variables)


@undrawn()
def test_an_interrupted_or_shorter_search_goes_on_to_the_same(file, found, tmp_path):
    words = "search", file, "--out", tmp_path, *WORDS, "--trials"
    assert command(*words, 6) == 0
    effects = [mock.DEFAULT, KeyboardInterrupt, mock.DEFAULT, mock.DEFAULT]
    with mock.patch.object(_search, "solve_many", wraps=_search.solve_many, side_effect=effects):
        assert command(*words, 20) == 130
        assert command(*words, 20) == 0  # a fifth batch would find no effect left
        before = contents(tmp_path)
        assert command(*words, 20) == 0 and contents(tmp_path) == before
    xarray.testing.assert_identical(experiments.open_result(tmp_path), found[1])


def test_another_search_and_a_damaged_journal_are_refused(file, finished):
    journal, before = finished / "journal.log", contents(finished)
    with pytest.raises(gcl.InputError, match="another experiment"):
        searched(file, finished, sampler="random")
    with mock.patch.object(_folder, "RELEASE", "99"), pytest.raises(gcl.InputError, match="mix"):
        searched(file, finished, trials=26)
    assert contents(finished) == before
    whole = journal.read_bytes()
    for cut in (b"", whole[:-9], b"".join(whole.splitlines(keepends=True)[:-2])):
        journal.write_bytes(cut)
        with pytest.raises(gcl.InputError, match=r"journal\.log is damaged"):
            searched(file, finished)
    journal.write_bytes(whole.replace(b'"format_version": ', b'"format_version": 99'))
    with pytest.raises(gcl.InputError, match="has format 99"):
        searched(file, finished)


def test_when_all_trials_fail_the_status_is_1(file, found, tmp_path, capsys):
    words = "--over", f"{RATE}=1e4..1e5", "--batch", 6, "--trials", 2
    assert command("search", file, "--out", tmp_path, *words) == 1
    assert "All 2 trials failed" in capsys.readouterr().err and not contents(tmp_path)


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", -1), ("mean squared error", 1)])
def test_the_sampler_follows_the_metric_and_importance_finds_the_key(file, metric, sign):
    """Only the rate matters: it is best at 0.3, and fails above 0.6."""
    space, journal = Space(file, [], {RATE: Range(0, 1), "model.hops": Range(1, 9)}), Journal()
    for _ in range(8):
        for drawn in journal.propose(space.distributions, 8, "tpe", 0):
            score, failure = np.full(2, sign * abs(drawn[RATE] - 0.3)), "no" * (drawn[RATE] > 0.6)
            trial = finished_trial(drawn, space.distributions, score, failure)
            journal.add([trial], dict(metric=metric, score="made up"))
    best, trials, _ = _search._concluded(journal, space)
    assert abs(best["solver"]["learning_rate"] - 0.3) < 0.01 and type(best["model"]["hops"]) is int
    assert abs(trials[RATE][32:] - 0.3).median() < 0.15  # at random it would be 0.25
    assert trials.importance.sel(key=RATE) > trials.importance.sel(key="model.hops")


def test_figures_show_each_trial_and_keep_text_plain(found):
    trap = r"$\nonsense{$"
    trials = found[1].rename({"cost.current": trap}).assign_coords(key=[RATE, "cost.ridge", trap])
    pages = {name: plot.figure(trials, name) for name in plot.available(trials)}
    for page in pages.values():
        page.savefig(io.BytesIO(), dpi=20)
    ax, good = pages["spread"].axes[1], trials.sel(trial=trials.successful)
    np.testing.assert_array_equal(ax.collections[0].get_offsets().T, [good[RATE], good["score"]])
    assert ax.get_xscale() == "log" and len(ax.lines[0].get_xdata()) == 20 - good.sizes["trial"]
    widths = [bar.get_width() for bar in pages["importance"].axes[0].patches]
    np.testing.assert_allclose(widths, np.sort(trials.importance))


def test_mistakes_are_refused_before_any_trial(file, tmp_path):
    cases = {
        "must rise": dict(over={RATE: Range(1, 1)}),
        "low end of .* must be above 0": dict(over={RATE: Range(0, 1, log=True)}),
        "cost.ridge must be at least 0": dict(over={"cost.ridge": Range(-1, 1)}),
        "model.hops cannot be 2.5": dict(over={"model.hops": Range(1, 2.5)}),
        "score must be one of": dict(score="value"),
        "over must give": dict(over={}),
    }
    with mock.patch.object(_search, "solve_many", side_effect=AssertionError):
        for message, options in cases.items():
            with pytest.raises(gcl.InputError, match=message):
                searched(file, **options)
        with pytest.raises(gcl.InputError, match="judged on validation data"):
            searched(tiny.save(tmp_path, validation=False))
