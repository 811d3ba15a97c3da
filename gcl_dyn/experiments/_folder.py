"""A folder of results: whose they are, and writing them so that no crash leaves half a file."""

import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

import xarray

from .. import plot
from .._errors import InputError
from .._files import FORMAT_VERSION, write
from ._build import precision, read
from ._kinds import Table
from ._report import summarise
from ._solve import solve
from ._store import RESULT, fingerprint_of, netcdf, open_result, png

_FIGURE, _SUMMARY = "value.png", "summary.json"
_FILES = RESULT, _FIGURE, _SUMMARY


def run(
    experiment: Table,
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    progress: bool = False,
) -> tuple[dict[str, Any], bool]:
    """Solve into a folder. Returns the summary, and whether there was anything to do.

    A finished experiment is left as it is. Other results are replaced only with `overwrite`.
    """
    folder = Path(folder)
    with precision(experiment):
        data = read(experiment)
        fingerprint = fingerprint_of(experiment, data)
    if not overwrite and _finished(folder, fingerprint, experiment):
        return json.loads((folder / _SUMMARY).read_bytes()), False
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"Cannot write to {folder}: {nearest} is not a folder that you may change."
        )

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: plot.figure)  # Matplotlib loads while XLA compiles
        result = solve(experiment, progress=progress, data=data)
    result.attrs |= dict(format_version=FORMAT_VERSION, fingerprint=fingerprint)
    summary = summarise(result)
    contents = {
        RESULT: netcdf(result),
        _FIGURE: png(plot.figure(result)),
        _SUMMARY: (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode(),
    }
    if not overwrite:
        _finished(folder, fingerprint, experiment)  # another run may have got there meanwhile
    # The summary goes first and comes last, so it marks a finished run.
    write(folder, contents, stale=[_SUMMARY, *_redrawn(folder)])
    return summary, True


def redraw(folder: str | PathLike[str]) -> list[Path]:
    """Draw every figure that a saved result allows, beside it."""
    result = open_result(folder)
    folder = Path(folder) if Path(folder).is_dir() else Path(folder).parent
    contents = {f"{name}.png": png(plot.figure(result, name)) for name in plot.available(result)}
    write(folder, contents)
    return [folder / name for name in contents]


def _finished(folder: Path, fingerprint: str, experiment: Table) -> bool:
    """Whether all files are there and whole. Raises if any could be another experiment's."""
    present = [name for name in _FILES if (folder / name).exists()]
    records = []
    with contextlib.suppress(OSError, ValueError, TypeError):
        records.append(dict(json.loads((folder / _SUMMARY).read_bytes())))
    with (
        contextlib.suppress(OSError, ValueError, KeyError),
        xarray.open_dataset(folder / RESULT, engine="h5netcdf") as result,
    ):
        records.append(result.attrs)
    if present and {str(record.get("fingerprint")) for record in records} != {fingerprint}:
        same = any(record.get("experiment") == experiment for record in records)
        what = "this experiment on data that have changed since" if same else "another experiment"
        raise InputError(
            f"{folder} holds the results of {what} ({', '.join(present)}). Choose another --out, "
            "or add --overwrite to replace them."
        )
    return len(present) == len(_FILES) and len(records) == 2


def _redrawn(folder: Path) -> list[str]:
    """The further figures that `redraw` makes of the folder's result: a new one outdates them."""
    with contextlib.suppress(InputError):
        return [f"{name}.png" for name in plot.available(open_result(folder))]
    return []
