"""A result as the bytes of a file, and back."""

import io
from os import PathLike
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import xarray
from xarray.backends import H5NetCDFStore

from .._archive import pack, unpack
from .._errors import InputError
from .._files import check_format

RESULT = "result.nc"


def open_result(folder: str | PathLike[str]) -> xarray.Dataset:
    """The `result.nc` in a folder, or that file itself, read into memory."""
    file = Path(folder) / RESULT if Path(folder).is_dir() else Path(folder)
    if not file.is_file():
        raise InputError(f"There is no {file}. Give a folder that `gcl-dyn run` wrote.")
    result = read_result(file)
    version = result.attrs.get("format_version")
    if version is None:
        raise InputError(f"{file} was not written by `gcl-dyn run`.")
    check_format(file, version)
    return result


def read_result(file: Path) -> xarray.Dataset:
    """Read in full, which tests every checksum."""
    try:
        return xarray.load_dataset(file, engine="h5netcdf")
    except MemoryError:
        raise
    except Exception as error:  # a damaged HDF5 file can raise nearly anything
        raise InputError(f"{file} is damaged, or not a result: {error}") from None


def netcdf(result: xarray.Dataset) -> bytes:
    """The bytes of a file in which HDF5 has checksums for the numbers and the attributes."""
    arrays = {k: v for k, v in result.variables.items() if v.dtype.kind in "biuf" and v.ndim}
    encoding = {name: dict(fletcher32=True) for name, array in arrays.items() if array.size}
    # Text of a fixed length is kept in a header that has a checksum, and other text is not.
    texts = {k: v for k, v in result.attrs.items() if isinstance(v, str) and v and v.isascii()}
    result = result.assign_attrs({name: np.bytes_(text) for name, text in texts.items()})
    buffer: Any = io.BytesIO()  # since HDF5 does not fail cleanly on a full disk
    # An older layout than HDF5 1.10's has no checksum for where the numbers are.
    with h5netcdf.File(buffer, "w", libver=("v110", "v110")) as file:
        result.dump_to_store(H5NetCDFStore(file), encoding=encoding)
    return buffer.getvalue()


def packed(result: xarray.Dataset) -> bytes:
    """Work in progress. NetCDF can take longer to write than a sweep's chunk does to solve."""
    dims = {str(name): array.dims for name, array in result.variables.items()}
    return pack({name: result[name].values for name in dims}, dims=dims, attrs=result.attrs)


def unpacked(file: Any) -> xarray.Dataset:
    arrays, header = unpack(file)
    variables = {name: (header["dims"][name], array) for name, array in arrays.items()}
    return xarray.Dataset(variables, attrs=header["attrs"])
