"""Public data sets by name: downloaded once, or taken from a folder, and always checked."""

import io
import os
import tarfile
import tomllib
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import pooch

from .._errors import InputError, choice, flag
from ._read import Data, read
from ._reading import reading

_REGISTRY = tomllib.loads(Path(__file__).with_name("_named.toml").read_text("utf-8"))
_TIMEOUT = 30


def names() -> list[str]:
    """The data sets that `fetch` and `load` know."""
    return list(_REGISTRY)


def load(
    name: str, folder: str | PathLike[str] | None = None, *, download: bool = True, **options: Any
) -> Data:
    """`read` what `fetch` gives."""
    return read(fetch(name, folder, download=download), **options)


def fetch(name: str, folder: str | PathLike[str] | None = None, *, download: bool = True) -> Path:
    """The checked files of a data set, in `folder/name`. What is missing is downloaded.

    By default `folder` is the environment variable GCL_DYN_DATA, or else the user's cache.
    """
    entry = _REGISTRY[choice("name", name, _REGISTRY)]
    if folder is None:
        folder = os.environ.get("GCL_DYN_DATA") or pooch.os_cache("gcl_dyn")
    home, files = Path(folder) / name, entry["sha256"]
    missing = [file for file in files if not (home / file).is_file()]
    for file in sorted(set(files) - set(missing)):
        if pooch.file_hash(str(home / file)) != files[file]:
            raise InputError(
                f"{home / file} differs from the known copy, whose SHA-256 is {files[file]}. "
                f"Delete it to fetch it again, or use it as it is with read({str(home)!r})."
            )
    if not missing:
        return home
    cause = "download is off" if not flag("download", download) else "it has no direct address"
    if download and "page" not in entry:
        try:
            _download(entry, missing, home)
            return home
        except (OSError, ValueError) as error:
            cause = f"the download failed: {error}"
    origin = entry.get("archive") or entry.get("page")
    places = [f"  {origin or entry['url']}{' : ' * bool(origin)}{f} -> {home / f}" for f in missing]
    raise InputError(
        f"{name} is missing, and {cause}\nPut these files in place:\n" + "\n".join(places)
    )


def _download(entry: dict[str, Any], missing: list[str], home: Path) -> None:
    get: Any = pooch.HTTPDownloader(timeout=_TIMEOUT)
    if "archive" not in entry:
        for file in missing:
            pooch.retrieve(entry["url"] + file, entry["sha256"][file], file, home, downloader=get)
        return
    # The checksums are those of the members. Only these are taken, under names of our own.
    packed = io.BytesIO()
    get(entry["archive"], packed, None)
    for file in missing:
        with reading(entry["archive"]):
            member = _member(packed, f"{entry['root']}/{file}")

        def unpack(_: str, output: str, __: Any, content: bytes = member) -> None:
            Path(output).write_bytes(content)

        place: Any = home / file
        pooch.retrieve(file, entry["sha256"][file], place.name, place.parent, downloader=unpack)  # pyright: ignore


def _member(packed: io.BytesIO, name: str) -> bytes:
    if zipfile.is_zipfile(packed):
        with zipfile.ZipFile(packed) as archive:
            return archive.read(name)
    packed.seek(0)
    with tarfile.open(fileobj=packed) as archive:
        return archive.extractfile(name).read()  # pyright: ignore
