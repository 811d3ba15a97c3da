"""A comparison from start to end: check every learner, run each, and join their scores."""

import gc
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import xarray
from tqdm.auto import tqdm

from ... import dynamics
from ..._errors import choice, count
from .._build import build, build_process
from .._data import read
from .._folder import TABLE, Folder, summary_in
from .._identity import digest_data, fingerprint_of
from .._load import Source
from .._resolve import precision
from .._run import run
from .._scores import unscored
from .._store import open_result
from ._learners import SHARED, Candidate, candidates, naming
from ._table import frame, row
from ._tuning import tuned

_COMPILED = 8  # solves whose executables are kept: a process may hold only so many memory maps


def compare(
    experiment: Source,
    folder: str | PathLike[str],
    learners: Sequence[str] | None = None,
    *,
    settings: Sequence[str] = (),
    against: str | None = None,
    tuning_seeds: int = 2,
    overwrite: bool = False,
    progress: bool = False,
) -> xarray.Dataset:
    """Run each learner into a folder of its own, and write their scores, a table and a figure.

    `experiment` is what `load` takes, and may use kinds of your own that `register` has named.
    `learners` names tables of the file's `learners`, by default all, or built-in ones. A learner
    with a `tune` grid takes the setting that is best on the validation data of the first
    `tuning_seeds`. `gain` is the difference from the learner `against`, by default the first, on
    the same seed. Running again resumes, and adding a learner solves only that one.
    """
    found, folder = candidates(experiment, settings, learners), Path(folder)
    against = choice("against", next(iter(found)) if against is None else against, found)
    first, seeds = next(iter(found.values()))[0].experiment, count("tuning_seeds", tuning_seeds)
    data = read(first)
    data_digest = digest_data(first, data)
    shared = fingerprint_of({name: first[name] for name in SHARED}, data_digest)
    place, rows, compiled = Folder(folder, "compare", shared, overwrite), [], 0
    with place.opened():
        _check(found, data, data_digest, place)
        for name in tqdm(found, "learners", leave=False, disable=not progress):
            if compiled >= _COMPILED:
                jax.clear_caches()
                compiled = 0
            with naming(name):
                best = tuned(found[name], data, data_digest, seeds, folder / name)
                options: dict[str, Any] = dict(overwrite=overwrite, progress=progress, data=data)
                if run(best.experiment, folder / name, **options)[1]:
                    compiled += len(found[name])
                    gc.collect()  # a cycle would keep this learner's arrays beside the next one's
                rows.append(row(open_result(folder / name), best))
        result = xarray.concat(rows, "learner", data_vars="all", join="outer")
        result = result.assign_coords(learner=list(found)).assign_attrs(against=against)
        score = result[result.attrs["score"]]
        result["gain"] = score - score.sel(learner=against, drop=True)
        summary = dict(learners=list(found)) | result.attrs
        place.finish(result, summary, {TABLE: frame(result).to_csv().encode()})
    return result


def _check(
    found: dict[str, list[Candidate]], data: Any, data_digest: str | None, place: Folder
) -> None:
    """A mistake in the last learner should not wait for the others to be solved."""
    first = next(iter(found.values()))[0].experiment
    with precision(first):
        process, unsolved = build_process(first, first["seed"], data), []
        splits = process.outline.splits
        for name, each in found.items():
            with naming(name):
                for split in ("test", *["validation"] * (len(each) > 1)):
                    if split not in splits and (splits or not process.outline.hold):
                        raise unscored(split)
                built = [build(experiment, process=process) for _, experiment in each]
                if not _finished(each, data_digest, place.path / name, place.overwrite):
                    unsolved.append((name, built[0]))
        for name, arguments in unsolved[1:]:  # the first is about to be solved anyway
            with naming(name):
                arguments |= dict(terms=arguments["terms"] is True, throw=False)
                jax.eval_shape(lambda arguments=arguments: dynamics.solve(**arguments).value)


def _finished(
    each: list[Candidate], data_digest: str | None, folder: Path, overwrite: bool
) -> bool:
    """Raises if the learner's folder holds the run of none of its candidates."""
    own = [fingerprint_of(experiment, data_digest) for _, experiment in each]
    saved = summary_in(folder).get("fingerprint")
    if saved is None and len(own) > 1:  # which of them it is shows only after tuning
        return False
    place = Folder(folder, "run", str(saved) if saved in own else own[0], overwrite)
    finished = place.finished() is not None
    place.refuse_another_release()
    return finished
