"""The loop of a search: propose trials, solve them as one sweep, and record their scores."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import xarray
from tqdm.auto import tqdm

from ..._errors import InputError, SolveError, choice, count
from ...analysis import solve_many
from .._build import Arguments
from .._folder import BEST, JOURNAL, Folder
from .._hosts import on_first_host
from .._keys import Table
from .._load import Source
from .._members import Builder
from .._resolve import precision
from .._settings import axis, toml
from ._journal import SAMPLERS, Journal, check_journal, finished_trial
from ._space import Space

_SCORES = dict(
    tasks="validation_average_performance",
    mean="mean_validation_score",
    final="final_validation_score",
)


def search(
    experiment: Source,
    over: Mapping[str, Any],
    folder: str | PathLike[str] | None = None,
    *,
    settings: Sequence[str] = (),
    trials: int = 64,
    batch: int = 8,
    sampler: str = "tpe",
    score: str | None = None,
    devices: Sequence[Any] | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> tuple[Table, xarray.Dataset]:
    """The best experiment, and the trials that found it. No test score is read.

    `over` gives each key a `Range` or a list of choices. Trials run `batch` at a time, as one
    sweep, and each is judged by the mean of its seeds' validation `score`: `"tasks"` (the average
    performance, and the default where there are tasks), `"mean"` (over time) or `"final"`.

    With a `folder` the same call resumes, and one with more `trials` goes on from there.
    """
    trials, batch = count("trials", trials), count("batch", batch)
    space, builder = Space(experiment, settings, over), Builder()
    first, sampler = space.extremes[0], choice("sampler", sampler, SAMPLERS)
    score = None if score is None else choice("score", score, _SCORES)
    plan = dict(over=space.described(), batch=batch, sampler=sampler)

    def members(experiments: list[Table]) -> list[Arguments]:
        return [_validated(member) | dict(terms=False) for member in builder.members(experiments)]

    with precision(first):
        members([extreme | dict(seeds=1) for extreme in space.extremes])  # mistakes show at once
        fingerprint = builder.fingerprint(space.extremes, [plan, score])
        place = Folder(folder, "search", fingerprint, overwrite)
        with place.opened() as finished:
            journal = Journal(*place.saved(JOURNAL, check_journal))
            before = len(journal.trials)
            bar = dict(total=trials, initial=before, unit="trial", disable=not progress)
            with tqdm(desc="searching", leave=False, **bar) as shown:  # pyright: ignore
                for done in range(before, trials, batch):
                    asked = space.distributions, min(batch, trials - done), sampler, first["seed"]
                    drawn = on_first_host(lambda asked=asked: journal.propose(*asked))
                    found = solve_many(
                        members(space.experiments(drawn)),
                        performance=["validation"],
                        chunk=batch * first["seeds"],
                        devices=devices,
                    )
                    _record(journal, space, drawn, found, score, place.stamp)
                    place.keep(JOURNAL, journal.content)
                    shown.update(len(drawn))

            best, result, summary = _concluded(journal, space)
            result.attrs |= place.stamp | dict(experiment=json.dumps(best))
            if not finished or finished["trials"] != summary["trials"]:
                texts = {JOURNAL: journal.content(), BEST: toml(best).encode()}
                place.finish(result, plan | summary | dict(experiment=best), texts)
    return best, result


def _validated(member: Arguments) -> Arguments:
    if "validation" not in member["process"].outline.splits:
        raise InputError(
            "A search is judged on validation data, and this process has none. Use data with a "
            "validation mask, or give a share in process.split or process.validation."
        )
    return member


def _record(
    journal: Journal,
    space: Space,
    drawn: list[dict],
    found: xarray.Dataset,
    score: str | None,
    stamp: dict[str, Any],
) -> None:
    name = _SCORES[score or ("tasks" if _SCORES["tasks"] in found else "mean")]
    if name not in found:
        raise InputError("score = 'tasks' needs a sequence of tasks. Use 'mean' or 'final'.")
    judged = dict(score=name, metric=str(found.metric.values[0]))
    known = judged if journal.study is None else journal.study.user_attrs
    if name != known["score"] or (found.metric != known["metric"]).any():
        raise InputError(
            f"Only some trials have the {known['score']} in {known['metric']}, so they cannot be "
            "compared. Search over settings that leave the targets and the tasks as they are."
        )
    scores, failures = (found[key].values.reshape(len(drawn), -1) for key in (name, "failure"))
    trials = []
    for parameters, each, messages in zip(drawn, scores, failures.tolist(), strict=True):
        unscored = "" if np.isfinite(each).all() else f"The {name} has no labels to go by."
        failure = next(filter(None, messages), unscored)
        trials.append(finished_trial(parameters, space.distributions, each, failure))
    journal.add(trials, stamp | judged)


def _concluded(journal: Journal, space: Space) -> tuple[Table, xarray.Dataset, dict[str, Any]]:
    """The best experiment, the table of trials, and their summary."""
    trials, keys, first = journal.trials, list(space.distributions), space.extremes[0]
    failures = np.array([trial.user_attrs["failure"] for trial in trials])
    if journal.study is None or (failures != "").all():
        raise SolveError(f"All {len(trials)} trials failed. The first: {failures[0]}")
    scores = np.array([trial.value for trial in trials], float)
    direction = journal.study.direction.name.lower()
    gains = scores if direction == "maximize" else -scores
    best, worst = int(np.nanargmax(gains)), scores[np.nanargmin(gains)]
    judged = {name: journal.study.user_attrs[name] for name in ("score", "metric")}
    judged["direction"] = direction

    variables: dict[str, Any] = dict(
        score=("trial", scores),
        per_seed=(("trial", "seed"), np.array([t.user_attrs["per_seed"] for t in trials], float)),
        successful=("trial", failures == ""),
        failure=("trial", failures),
        importance=("key", journal.importance(keys, worst)),
    )
    coordinates: dict[str, Any] = dict(
        trial=np.arange(len(trials)),
        seed=first["seed"] + np.arange(first["seeds"]),
        key=list(map(axis, keys)),
    )
    for key, drawn in space.distributions.items():
        scale = "choice" if key in space.choices else "log" if drawn.log else "linear"
        coordinates[axis(key)] = "trial", [trial.params[key] for trial in trials], dict(scale=scale)
    result = xarray.Dataset(variables, coordinates, judged | dict(best=best))
    winner = dict(trial=best, score=scores[best], setting=space.setting(trials[best].params))
    summary = judged | dict(trials=len(trials), failed=int((failures != "").sum()), best=winner)
    return space.experiments([trials[best].params])[0], result, summary
