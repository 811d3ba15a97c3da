"""The front door: work out the format of a file or folder, and read it."""

import inspect
import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import jraph
import numpy as np

from .._errors import InputError, choice
from ..processes import EventStream, Snapshots
from ._citations import read_linqs, read_npz
from ._collections import read_ogb, read_tu
from ._planetoid import read_planetoid
from ._reading import reading
from ._tables._layout import first_lines
from ._tables._read import read_table
from ._temporal import read_dppin, read_jodie, read_snapshot_json, read_sociopatterns

Data = jraph.GraphsTuple | list[jraph.GraphsTuple] | EventStream | Snapshots

_TABLE = r"\.(csv|tsv|txt|dat|edges|parquet|pq)(\.(gz|bz2|xz|zip))?"
# Each format's reader, and the name of the file that it starts from. The first match counts.
_FORMATS: dict[str, tuple[Callable[..., Data], str]] = {
    "planetoid": (read_planetoid, r"ind\..+\.graph"),
    "linqs": (read_linqs, r".+\.content"),
    "tu": (read_tu, r"(?-i:.+_A\.txt)"),
    "ogb": (read_ogb, r"num-node-list\.csv\.gz"),
    "dppin": (read_dppin, r"Dynamic_PPIN\.txt"),
    "sociopatterns": (read_sociopatterns, r"(.+_tij|tij_.+|.+_proximity_net)\..+"),
    "npz": (read_npz, r".+\.npz"),
    "snapshots": (Snapshots.load, r".+\.npz"),
    "snapshot-json": (read_snapshot_json, r".+\.json"),
    "table": (read_table, rf"(?!(readme|vertices|nodes)\.).+{_TABLE}"),
    "jodie": (read_jodie, rf".+{_TABLE}"),
}
_PARTS = r"ind\..+\.(all|t)?[xy]|ind\..+\.test\.index|.+\.cites"


def read(path: str | PathLike[str], *, format: str | None = None, **options: Any) -> Data:
    """The data in a file or folder: a graph, a list of graphs, an `EventStream` or `Snapshots`.

    The `format` is worked out unless it is given. `options` go to its reader; for your own tables
    that is `read_table`. In a folder, a table called `vertices` or `nodes` describes the vertices.
    """
    format, file = locate(path, format)
    reader = _FORMATS[format][0]
    accepted = list(inspect.signature(reader).parameters)[1:]
    for name in sorted(set(options) - set(accepted)):
        takes = ", ".join(accepted) or "none"
        raise InputError(f"The format {format!r} has no option {name!r}; it takes {takes}.")
    if format == "table" and Path(path).is_dir() and "vertices" not in options:
        options["vertices"] = _only(Path(path), rf"(vertices|nodes){_TABLE}")
    try:
        return reader(file, **options)
    except InputError as error:
        if str(file.parent) in str(error) and (file.parent.name or file.name in str(error)):
            raise
        raise InputError(f"{path}: {error}") from None


def locate(path: str | PathLike[str], format: str | None = None) -> tuple[str, Path]:
    """The format, and the file that its reader starts from."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"path must name a file or folder; got {type(path).__name__}.")
    path = Path(path)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    formats = [name for name in _FORMATS if name != "jodie"]
    formats = formats if format is None else [choice("format", format, _FORMATS)]
    if path.is_file() and not re.fullmatch(_PARTS, path.name):
        matches = [name for name in formats if re.fullmatch(_FORMATS[name][1], path.name, re.I)]
        return format or _by_content((matches or ["table"])[0], path), path
    folder = path if path.is_dir() else path.parent
    for name in formats:
        for place in (folder, folder / "raw"):
            if (file := _only(place, _FORMATS[name][1])) is not None:
                return format or _by_content(name, file), file
    raise InputError(f"{folder} holds no data in any of the formats {', '.join(formats)}.")


def _only(folder: Path, pattern: str) -> Path | None:
    files = (file for file in sorted(folder.glob("[!.]*")) if file.is_file())
    found = [file for file in files if re.fullmatch(pattern, file.name, re.I)]
    if len(found) > 1:
        raise InputError(
            f"{folder} holds both {found[0].name} and {found[1].name}. Give the path of one file, "
            "or call the table of vertices 'vertices'."
        )
    return found[0] if found else None


def _by_content(format: str, file: Path) -> str:
    if format == "npz":
        with reading(file), file.open("rb") as opened, np.lib.npyio.NpzFile(opened) as stored:
            return "npz" if any(name.startswith("adj_") for name in stored.files) else "snapshots"
    if format != "table" or file.suffix.lower() in (".parquet", ".pq"):
        return format
    heading = "".join(first_lines(file, "latin-1", 1))  # the reader checks the real encoding
    return "jodie" if "comma_separated_list_of_features" in heading else format
