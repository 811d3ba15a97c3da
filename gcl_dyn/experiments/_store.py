"""What every saved result shares: its fingerprint, its bytes, and reading it back."""

import copy
import hashlib
import io
import json
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray

from .._errors import InputError
from .._files import FORMAT_VERSION
from ._build import build
from ._kinds import Table

RESULT = "result.nc"


def open_result(folder: str | PathLike[str]) -> xarray.Dataset:
    """The `result.nc` in a folder, or that file itself, read into memory."""
    file = Path(folder) / RESULT if Path(folder).is_dir() else Path(folder)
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


def fingerprint_of(experiment: Table, data: Any) -> str:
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


def netcdf(result: xarray.Dataset) -> bytes:
    # In memory, since HDF5 does not fail cleanly on a full disk.
    buffer: Any = io.BytesIO()
    result.to_netcdf(buffer, engine="h5netcdf")
    return buffer.getvalue()


def png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=200)
    return buffer.getvalue()
