"""A folder of results: whose they are, and writing them so that no crash leaves half a file."""

import contextlib
import copy
import hashlib
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray

from .. import plot
from .._errors import InputError
from ._build import build, precision, read
from ._kinds import Table
from ._report import summarise
from ._solve import solve

FORMAT_VERSION = 1
_RESULT, _FIGURE, _SUMMARY = _FILES = "result.nc", "value.png", "summary.json"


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
        fingerprint = _fingerprint(experiment, data)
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
        _RESULT: _netcdf(result),
        _FIGURE: _png(plot.figure(result)),
        _SUMMARY: (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode(),
    }
    if not overwrite:
        _finished(folder, fingerprint, experiment)  # another run may have got there meanwhile
    # The summary goes first and comes last, so it marks a finished run.
    _write(folder, contents, stale=[_SUMMARY, *_redrawn(folder)])
    return summary, True


def open_result(folder: str | PathLike[str]) -> xarray.Dataset:
    """The `result.nc` in a folder, or that file itself, read into memory."""
    file = Path(folder) / _RESULT if Path(folder).is_dir() else Path(folder)
    if not file.is_file():
        raise InputError(f"There is no {file}. Give a folder that `gcl-dyn run` wrote.")
    try:
        result = xarray.load_dataset(file, engine="h5netcdf")
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{file} is damaged, or not a result: {error}") from None
    version = result.attrs.get("format_version")
    if version is None:
        raise InputError(f"{file} was not written by `gcl-dyn run`.")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{file} has format {version}, but this gcl-dyn reads {FORMAT_VERSION}. Upgrade it."
        )
    return result


def redraw(folder: str | PathLike[str]) -> list[Path]:
    """Draw every figure that a saved result allows, beside it."""
    result = open_result(folder)
    folder = Path(folder) if Path(folder).is_dir() else Path(folder).parent
    contents = {f"{name}.png": _png(plot.figure(result, name)) for name in plot.available(result)}
    _write(folder, contents)
    return [folder / name for name in contents]


def _fingerprint(experiment: Table, data: Any) -> str:
    """Data count by what is read from them, so they may move but not change."""
    table = settings = copy.deepcopy(experiment)
    while table := table.get("process"):
        table.pop("path", None)
        table.get("read", {}).pop("vertices", None)
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    if data is not None:
        process = build(experiment, data=data)["process"]
        digest.update(repr(process.outline).encode())
        for leaf in jax.tree.leaves(process):
            keyed = jax.numpy.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)
            digest.update(np.asarray(jax.random.key_data(leaf) if keyed else leaf).tobytes())
    return digest.hexdigest()


def _finished(folder: Path, fingerprint: str, experiment: Table) -> bool:
    """Whether all files are there and whole. Raises if any could be another experiment's."""
    present = [name for name in _FILES if (folder / name).exists()]
    records = []
    with contextlib.suppress(OSError, ValueError, TypeError):
        records.append(dict(json.loads((folder / _SUMMARY).read_bytes())))
    with (
        contextlib.suppress(OSError, ValueError, KeyError),
        xarray.open_dataset(folder / _RESULT, engine="h5netcdf") as result,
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


def _netcdf(result: xarray.Dataset) -> bytes:
    # In memory, since HDF5 does not fail cleanly on a full disk.
    buffer: Any = io.BytesIO()
    result.to_netcdf(buffer, engine="h5netcdf")
    return buffer.getvalue()


def _png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=200)
    return buffer.getvalue()


def _write(folder: Path, contents: dict[str, bytes], stale: list[str] | None = None) -> None:
    """Nothing in the folder changes until every new file is whole on disk."""
    drafts = {name: folder / f".{name}.{os.getpid()}.part" for name in contents}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, draft in drafts.items():
            with draft.open("wb") as file:
                file.write(contents[name])
                file.flush()
                os.fsync(file.fileno())
        for name in stale or []:
            (folder / name).unlink(missing_ok=True)
        for name, draft in drafts.items():
            draft.replace(folder / name)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()
