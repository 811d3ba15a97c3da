"""The folder of a sweep or a search. Work so far lies in a subfolder, as that of a run does."""

import contextlib
import json
import shutil
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import xarray

from .._errors import InputError, SolveError
from .._files import FORMAT_VERSION, claimed, remove_drafts, write
from ._report import environment
from ._store import RESULT, netcdf, open_result
from ._sweep_hosts import on_first_host, require_agreement

SUMMARY, JOURNAL, BEST = "summary.json", "journal.log", "best.toml"
_FILES = RESULT, SUMMARY, JOURNAL, BEST, "spread.png", "importance.png", "value.png"
_CHECKPOINTS = "checkpoint-" + "[0-9a-f]" * 16


class Folder:
    """Every host calls the same methods. Without a `path` they keep nothing."""

    def __init__(self, path: str | PathLike[str] | None, fingerprint: str, overwrite: bool) -> None:
        self.used, self.path, self.overwrite = path is not None, Path(path or ""), overwrite
        self.stamp = dict(format_version=FORMAT_VERSION, fingerprint=fingerprint)
        self.checkpoint = self.path / f"checkpoint-{fingerprint[:16]}"
        self.finished = False

    @contextlib.contextmanager
    def opened(self) -> Iterator["Folder"]:
        """Keep other writers out, and refuse a folder that is another experiment's."""
        require_agreement(str(self.stamp["fingerprint"]))
        with contextlib.ExitStack() as stack:

            def enter() -> bool:
                stack.enter_context(claimed(self.path))
                return not self.overwrite and self._is_finished()

            self.finished = bool(self._do(enter))
            try:
                yield self
            except SolveError:  # it would fail again, and must not be in the way of the next try
                self._do(lambda: shutil.rmtree(self.checkpoint, ignore_errors=True))
                raise

    def saved(self, pattern: str, check: Callable[[Path], Any]) -> list[bytes]:
        """The matching files of the work so far, or else of the finished work."""

        def gather() -> list[bytes]:
            files, contents = sorted(self.checkpoint.glob(pattern)), []
            finished = pattern in _FILES and not self.overwrite
            for file in files or (self.path.glob(pattern) if finished else []):
                try:
                    check(file)
                    contents.append(file.read_bytes())
                except (InputError, OSError) as error:
                    if not self.overwrite:
                        raise _unreadable(error) from None
                    with contextlib.suppress(OSError):
                        file.unlink()
            return contents

        return self._do(gather) or []

    def keep(self, name: str, content: Callable[[], bytes]) -> None:
        self._do(lambda: write(self.checkpoint, {name: content()}))

    def finish(
        self, result: xarray.Dataset, summary: dict[str, Any], more: Callable[[], dict] = dict
    ) -> None:
        def replace() -> None:
            contents = {RESULT: netcdf(result), **more()}
            record = self.stamp | summary | dict(files=list(contents)) | environment()
            # The summary goes first and comes last, so it marks finished work.
            contents[SUMMARY] = (json.dumps(record, indent=2, allow_nan=False) + "\n").encode()
            write(self.path, contents, stale=[SUMMARY, *(f for f in _FILES if f not in contents)])
            for name in _FILES:
                remove_drafts(self.path, name)
            for checkpoint in self.path.glob(_CHECKPOINTS):
                shutil.rmtree(checkpoint, ignore_errors=True)

        self._do(replace)

    def _do(self, action: Callable[[], Any]) -> Any:
        return on_first_host(action) if self.used else None

    def _is_finished(self) -> bool:
        present = [name for name in _FILES if (self.path / name).exists()]
        others = [f.name for f in self.path.glob(_CHECKPOINTS) if f.name != self.checkpoint.name]
        records = {}
        with contextlib.suppress(OSError, ValueError, TypeError):  # it is then written again
            records[SUMMARY] = dict(json.loads((self.path / SUMMARY).read_bytes()))
        try:
            records |= {RESULT: open_result(self.path).attrs} if RESULT in present else {}
        except InputError as error:
            raise _unreadable(error) from None
        owners = {str(record.get("fingerprint")) for record in records.values()}
        if others or (present and owners != {self.stamp["fingerprint"]}):
            raise InputError(
                f"{self.path} holds another experiment, or this one on other data "
                f"({', '.join(present + others)}). Choose another --out, or add --overwrite to "
                "replace that."
            )
        named = records.get(SUMMARY, {}).get("files", [None])
        return all(name in present for name in named) and not self.checkpoint.exists()


def _unreadable(error: Exception) -> InputError:
    return InputError(f"{str(error).rstrip('.')}. If you delete the file, it is made again.")
