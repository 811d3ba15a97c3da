"""Optuna's side of a search: its journal, its next trials, and what mattered."""

import contextlib
import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.trial import FrozenTrial, TrialState, create_trial

from ... import metrics
from ..._errors import InputError
from ..._files import check_format

SAMPLERS = "tpe", "random"
_STUDY = "search"


class Journal(BaseJournalBackend):
    """A study in the format of Optuna's journal file, held in memory so that it is written whole.

    Optuna's own backend appends, and a kill would leave half a line and a lock.
    """

    def __init__(self, content: bytes = b"") -> None:
        self.lines = content.splitlines(keepends=True)
        self.storage = JournalStorage(self)
        self.study = optuna.load_study(study_name=_STUDY, storage=self.storage) if content else None

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return list(map(json.loads, self.lines[log_number_from:]))

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.lines += [json.dumps(log).encode() + b"\n" for log in logs]

    def content(self) -> bytes:
        return b"".join(self.lines)

    @property
    def trials(self) -> list[FrozenTrial]:
        return [] if self.study is None else self.study.get_trials(deepcopy=False)

    def add(self, trials: Sequence[FrozenTrial], attributes: dict[str, Any]) -> None:
        if self.study is None:
            direction = "minimize" if metrics.is_error(attributes["metric"]) else "maximize"
            with _quietly():
                self.study = optuna.create_study(
                    storage=self.storage, study_name=_STUDY, direction=direction
                )
            for name, value in attributes.items():
                self.study.set_user_attr(name, value)
        self.study.add_trials(trials)
        self.study.set_user_attr("trials", len(self.trials))  # shows a file that was cut short

    def propose(self, space: dict[str, Any], size: int, sampler: str, seed: int) -> list[dict]:
        """The next trials' parameters. They follow from the journal alone, so a search resumes."""
        seed = int(np.random.SeedSequence([seed, len(self.trials)]).generate_state(1)[0])
        with _quietly():
            # The liar keeps the trials of one batch apart.
            chosen = (
                optuna.samplers.TPESampler(seed=seed, constant_liar=True)
                if sampler == "tpe"
                else optuna.samplers.RandomSampler(seed)
            )
            scratch = self._copy(self.trials, chosen)
            return [scratch.ask(space).params for _ in range(size)]

    def importance(self, keys: list[str], worst: float) -> list[float]:
        """Each key's share in reaching the best scores. A failed trial counts as the `worst`."""
        trials = [
            create_trial(params=t.params, distributions=t.distributions, value=worst)
            if t.value is None
            else t
            for t in self.trials
        ]
        if len({trial.value for trial in trials}) == 1:
            return [np.nan] * len(keys)
        with _quietly():
            evaluator = PedAnovaImportanceEvaluator()
            shares = get_param_importances(self._copy(trials), evaluator=evaluator, params=keys)
        return [shares[key] for key in keys]

    def _copy(self, trials: Sequence[FrozenTrial], sampler: Any = None) -> optuna.Study:
        direction = None if self.study is None else self.study.direction
        study = optuna.create_study(direction=direction, sampler=sampler)
        study.add_trials(trials)
        return study


def check_journal(file: Path) -> None:
    try:
        journal = Journal(content := file.read_bytes())
        attributes = {} if journal.study is None else journal.study.user_attrs
        version, counted = attributes["format_version"], attributes["trials"]
        whole = content.endswith(b"\n") and counted == len(journal.trials)
    except ValueError, KeyError, TypeError, AssertionError:
        version, whole = None, False
    if not whole:
        raise InputError(f"{file} is damaged or cut short.")
    check_format(file, version)


def finished_trial(
    drawn: dict[str, Any], space: dict[str, Any], scores: np.ndarray, failure: str
) -> FrozenTrial:
    """A failure counts as pruned, since the sampler avoids those and ignores failed trials."""
    return create_trial(
        state=TrialState.PRUNED if failure else TrialState.COMPLETE,
        value=None if failure else float(scores.mean()),
        params=drawn,
        distributions=space,
        user_attrs=dict(failure=failure, per_seed=[s if s == s else None for s in scores.tolist()]),
    )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(before)
