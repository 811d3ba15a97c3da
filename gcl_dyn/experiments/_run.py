"""One experiment into a folder, in a way that survives being cut short."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

import xarray

from .. import plot
from .._archive import ArchiveError
from .._errors import InputError
from .._files import write
from ._data import read
from ._folder import Folder, Summary
from ._identity import digest_data, fingerprint_of
from ._keys import Table
from ._report import summarise
from ._solve import solve_seeds
from ._store import open_result


def run(
    experiment: Table,
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    progress: bool = False,
    data: Any = None,
) -> tuple[Summary, bool]:
    """Solve into a folder. Returns the summary, and whether there was anything to do.

    An unfinished experiment is resumed, and a finished one is left as it is. Other results,
    finished or not, are replaced only with `overwrite`. `data` is as for `solve`.
    """
    data = read(experiment) if data is None else data
    fingerprint = fingerprint_of(experiment, digest_data(experiment, data))
    place = Folder(folder, "run", fingerprint, overwrite)
    with place.opened() as finished:
        if finished:
            return finished, False
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: plot.png)  # Matplotlib loads while XLA compiles
            result = _resumed(experiment, data, progress, place)
        return place.finish(result, summarise(result)), True


def redraw(folder: str | PathLike[str]) -> list[Path]:
    """Draw every figure that a saved result allows, beside it."""
    result = open_result(folder)
    if result.attrs.get("command") == "sweep":
        raise InputError(f"{folder} holds a sweep. Give a folder that `run` or `search` wrote.")
    folder = Path(folder) if Path(folder).is_dir() else Path(folder).parent
    contents = {f"{name}.png": plot.png(result, name) for name in plot.available(result)}
    write(folder, contents)
    return [folder / name for name in contents]


def _resumed(experiment: Table, data: Any, progress: bool, place: Folder) -> xarray.Dataset:
    if place.overwrite:  # it still resumes what it can
        with contextlib.suppress(ArchiveError):
            return solve_seeds(experiment, data, progress, place.checkpoint)
        shutil.rmtree(place.checkpoint, ignore_errors=True)
    return solve_seeds(experiment, data, progress, place.checkpoint)
