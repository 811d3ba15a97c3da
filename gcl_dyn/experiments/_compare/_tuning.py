"""Choosing among a learner's candidates on validation data."""

import contextlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from ... import metrics
from ..._errors import SolveError
from ..._files import write
from .._identity import digest, fingerprint_of
from .._keys import Table
from .._report import RELEASE
from .._scores import headline, unscored
from .._solve import solve
from ._learners import Candidate


def tuned(
    found: list[Candidate], data: Any, data_digest: str | None, seeds: int, learner: Path
) -> Candidate:
    """The best on the first `seeds`. The scores are kept beside the `learner`, to resume from."""
    if len(found) == 1:
        return found[0]
    trials = [each.experiment | dict(seeds=min(seeds, each.experiment["seeds"])) for each in found]
    identity = digest(RELEASE, [fingerprint_of(trial, data_digest) for trial in trials])
    file, record = Path(f"{learner}.tuning-{identity[:12]}.json"), dict(trials=[])
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # it is only a shortcut
        record = dict(trials=list(json.loads(file.read_bytes())["trials"]))
    for i in range(len(record["trials"]), len(found)):
        record["trials"].append(dict(setting=found[i].setting, **_validated(trials[i], data)))
        write(file.parent, {file.name: json.dumps(record, indent=2).encode()})
    merits = [-np.inf if trial["merit"] is None else trial["merit"] for trial in record["trials"]]
    if max(merits) == -np.inf:
        raise SolveError(
            f"Every setting of tune failed. The first: {record['trials'][0]['failure']}"
        )
    return found[int(np.argmax(merits))]


def _validated(experiment: Table, data: Any) -> dict[str, Any]:
    """The `merit` is the mean validation score, negated if it is an error."""
    try:
        result = solve(experiment, data=data)
    except SolveError as error:
        return dict(merit=None, failure=str(error))
    _, scores = headline(result, "validation")
    if np.isnan(scores).any():
        raise unscored("validation")
    return dict(merit=float(scores.mean()) * (-1 if metrics.is_error(result.metric) else 1))
