"""A folder of results: whose they are, and a run into it that survives being cut short."""

import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

import xarray

from .. import plot
from .._archive import ArchiveError
from .._errors import InputError, SolveError
from .._files import FORMAT_VERSION, check_format, claimed, remove_drafts, write
from ._build import precision, read
from ._kinds import Table
from ._report import summarise
from ._solve import solve_seeds
from ._store import RESULT, fingerprint_of, netcdf, open_result, read_result

_FIGURE, _SUMMARY = "value.png", "summary.json"
_FILES = RESULT, _FIGURE, _SUMMARY
_DIGITS = 16  # of an experiment's fingerprint, which name the folder of its checkpoints
_CHECKPOINTS = "checkpoint-" + "[0-9a-f]" * _DIGITS


def run(
    experiment: Table,
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    progress: bool = False,
) -> tuple[dict[str, Any], bool]:
    """Solve into a folder. Returns the summary, and whether there was anything to do.

    An unfinished experiment is resumed, and a finished one is left as it is. Other results,
    finished or not, are replaced only with `overwrite`.
    """
    folder = Path(folder)
    with precision(experiment):
        data = read(experiment)
        fingerprint = fingerprint_of(experiment, data)
    checkpoint = folder / f"checkpoint-{fingerprint[:_DIGITS]}"

    def finished() -> dict[str, Any] | None:
        return None if overwrite else _finished(folder, fingerprint, experiment)

    if not checkpoint.exists() and (summary := finished()):
        return summary, False  # without a claim, since the folder may be read-only
    with claimed(folder):
        if summary := finished():  # by a run that ended just now, or was killed as it tidied up
            _tidy(folder, [checkpoint])
            return summary, False
        if not overwrite and (others := sorted({*folder.glob(_CHECKPOINTS)} - {checkpoint})):
            raise _taken(folder, f"an unfinished run of another experiment ({others[0].name})")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: plot.figure)  # Matplotlib loads while XLA compiles
            result = _resume(experiment, data, checkpoint, overwrite, progress)
        result.attrs |= dict(format_version=FORMAT_VERSION, fingerprint=fingerprint)
        summary = summarise(result)
        contents = {
            RESULT: netcdf(result),
            _FIGURE: plot.png(result),
            _SUMMARY: (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode(),
        }
        finished()  # where there are no locks, another experiment may have got there meanwhile
        # The summary goes first and comes last, so it marks a finished run.
        write(folder, contents, stale=[_SUMMARY, *_redrawn(folder)])
        _tidy(folder, list(folder.glob(_CHECKPOINTS)))
    return summary, True


def redraw(folder: str | PathLike[str]) -> list[Path]:
    """Draw every figure that a saved result allows, beside it."""
    result = open_result(folder)
    folder = Path(folder) if Path(folder).is_dir() else Path(folder).parent
    contents = {f"{name}.png": plot.png(result, name) for name in plot.available(result)}
    write(folder, contents)
    return [folder / name for name in contents]


def _resume(
    experiment: Table, data: Any, checkpoint: Path, overwrite: bool, progress: bool
) -> xarray.Dataset:
    write(checkpoint, {})  # from now on the folder is this experiment's
    try:
        if overwrite:  # it still resumes what it can
            with contextlib.suppress(ArchiveError):
                return solve_seeds(experiment, data, progress, checkpoint)
            shutil.rmtree(checkpoint, ignore_errors=True)
        return solve_seeds(experiment, data, progress, checkpoint)
    except Exception as error:
        # What failed by its numbers would fail again, and must not be in the way of the next try.
        if isinstance(error, SolveError) or not any(checkpoint.rglob("*.npz")):
            shutil.rmtree(checkpoint, ignore_errors=True)
        raise


def _finished(folder: Path, fingerprint: str, experiment: Table) -> dict[str, Any] | None:
    """The summary, if all files are there and whole. Raises if any could be another's."""
    present = [name for name in _FILES if (folder / name).exists()]
    records = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        records[_SUMMARY] = dict(json.loads((folder / _SUMMARY).read_bytes()))
    with contextlib.suppress(InputError):
        records[RESULT] = read_result(folder / RESULT).attrs
    for name, record in records.items():
        check_format(folder / name, record.get("format_version", FORMAT_VERSION))
    if present and {str(record.get("fingerprint")) for record in records.values()} != {fingerprint}:
        same = any(record.get("experiment") == experiment for record in records.values())
        what = "this experiment on data that have changed since" if same else "another experiment"
        what = next((f"a {r['command']}" for r in records.values() if "command" in r), what)
        raise _taken(folder, f"the results of {what} ({', '.join(present)})")
    return records[_SUMMARY] if len(present) == len(_FILES) and len(records) == 2 else None


def _taken(folder: Path, what: str) -> InputError:
    return InputError(
        f"{folder} holds {what}. Choose another --out, or add --overwrite to replace that."
    )


def _tidy(folder: Path, checkpoints: list[Path]) -> None:
    for name in _FILES:
        remove_drafts(folder, name)
    for checkpoint in checkpoints:
        shutil.rmtree(checkpoint, ignore_errors=True)


def _redrawn(folder: Path) -> list[str]:
    """The further figures that `redraw` makes of the folder's result: a new one outdates them."""
    with contextlib.suppress(InputError):
        return [f"{name}.png" for name in plot.available(open_result(folder))]
    return []
