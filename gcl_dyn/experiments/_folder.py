"""The folder of any command: whose it is, the work so far, and the finished files."""

import contextlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import xarray

from .. import plot
from .._errors import InputError, SolveError
from .._files import FORMAT_VERSION, check_format, claimed, remove_drafts, write
from ._hosts import on_first_host, require_agreement
from ._identity import digest
from ._report import RELEASE, environment
from ._store import RESULT, netcdf, open_result, read_result

Summary = dict[str, Any]
SUMMARY, JOURNAL, BEST, TABLE = "summary.json", "journal.log", "best.toml", "table.csv"
# What each command writes beside its summary, with the data set first.
_FILES = dict(
    run=(RESULT, "value.png"),
    compare=("scores.nc", TABLE, "comparison.png"),
    sweep=(RESULT,),
    search=(RESULT, JOURNAL, BEST, "spread.png", "importance.png"),
)
_GROWING = "compare", "search"  # they add learners or trials to finished work
_SHARED = "sweep", "search"  # every host makes the same calls, and only the first touches the disk
_DIGITS = 16
_CHECKPOINTS = "checkpoint-" + "[0-9a-f]" * _DIGITS


class Folder:
    """Work so far lies in `checkpoint`. Without a `path` nothing is kept."""

    def __init__(
        self, path: str | PathLike[str] | None, command: str, fingerprint: str, overwrite: bool
    ) -> None:
        self.used, self.path, self.overwrite = path is not None, Path(path or ""), overwrite
        self.command, self.fingerprint, self.files = command, fingerprint, _FILES[command]
        self.stamp = dict(format_version=FORMAT_VERSION, fingerprint=fingerprint, command=command)
        # Named by the release too, so that no result is part one release's and part another's.
        self.checkpoint = self.path / f"checkpoint-{digest(fingerprint, RELEASE)[:_DIGITS]}"

    @contextlib.contextmanager
    def opened(self) -> Iterator[Summary | None]:
        """Keep other writers out. Gives the summary, if the work is finished."""
        if self.command in _SHARED:
            require_agreement(self.fingerprint)
        with contextlib.ExitStack() as stack:
            yield self._do(lambda: stack.enter_context(self._held()))

    def finished(self) -> Summary | None:
        """The summary, if all files are there and whole. Raises if any could be another's."""
        if self.overwrite:
            return None
        present = [name for name in (*self.files, SUMMARY) if (self.path / name).exists()]
        summary = summary_in(self.path)
        records = {SUMMARY: summary} if summary else {}
        with contextlib.suppress(InputError):  # it is then made again, if the summary is ours
            records[self.files[0]] = read_result(self.path / self.files[0]).attrs
        for name, record in records.items():
            check_format(self.path / name, record.get("format_version", FORMAT_VERSION))
        if present and {str(r.get("fingerprint")) for r in records.values()} != {self.fingerprint}:
            what = "another experiment, or of this one on other data or with other code"
            if summary.get("command", self.command) != self.command:
                what = f"`gcl-dyn {summary['command']}`"
            raise self._taken(f"the results of {what} ({', '.join(present)})")
        if self.command in _GROWING:
            self.refuse_another_release()
        return summary if len(present) > len(self.files) and len(records) == 2 else None

    def refuse_another_release(self) -> None:
        versions = {} if self.overwrite else summary_in(self.path).get("versions", {})
        if (release := versions.get("gcl-dyn", RELEASE)) != RELEASE:
            raise self._taken(f"results of gcl-dyn {release}, which must not mix with {RELEASE}'s")

    def saved(self, pattern: str, check: Callable[[Path], Any]) -> list[bytes]:
        """The matching files of the work so far, or else of the finished work."""

        def gather() -> list[bytes]:
            files, contents = sorted(self.checkpoint.glob(pattern)), []
            finished = pattern in self.files and not self.overwrite
            for file in files or (self.path.glob(pattern) if finished else []):
                try:
                    check(file)
                    contents.append(file.read_bytes())
                except (InputError, OSError) as error:
                    if not self.overwrite:
                        raise InputError(
                            f"{str(error).rstrip('.')}. If you delete the file, it is made again."
                        ) from None
                    with contextlib.suppress(OSError):
                        file.unlink()
            return contents

        return self._do(gather) or []

    def keep(self, name: str, content: Callable[[], bytes]) -> None:
        self._do(lambda: write(self.checkpoint, {name: content()}))

    def finish(
        self, result: xarray.Dataset, summary: Summary, texts: Mapping[str, bytes] = {}
    ) -> Summary:
        """Stamp and write the result, with its figures and the other files' `texts` by name."""
        result.attrs |= self.stamp
        summary = self.stamp | summary | environment()

        def replace() -> None:
            figures = (name for name in self.files if name.endswith(".png"))
            contents = {name: plot.png(result, name.removesuffix(".png")) for name in figures}
            contents |= {self.files[0]: netcdf(result), **texts}
            # The summary goes first and comes last, so it marks finished work.
            contents[SUMMARY] = (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode()
            self.finished()  # where there are no locks, another may have got there meanwhile
            write(self.path, contents, stale=[SUMMARY, *sorted(self._outdated() - {*contents})])
            for checkpoint in self.path.glob(_CHECKPOINTS):
                shutil.rmtree(checkpoint, ignore_errors=True)

        self._do(replace)
        return summary

    def _do(self, action: Callable[[], Any]) -> Any:
        if not self.used:
            return None
        return on_first_host(action) if self.command in _SHARED else action()

    @contextlib.contextmanager
    def _held(self) -> Iterator[Summary | None]:
        settled = self.command not in _GROWING and not self.checkpoint.exists()
        if settled and (summary := self.finished()):
            yield summary  # without a claim, since the folder may be read-only
            return
        with claimed(self.path):
            summary, spent = self.finished(), True
            others = sorted({*self.path.glob(_CHECKPOINTS)} - {self.checkpoint})
            if others and not self.overwrite:
                whose = "another experiment, or of another release of gcl-dyn"
                raise self._taken(f"the unfinished work of {whose} ({others[0].name})")
            for name in (*self.files, SUMMARY):
                remove_drafts(self.path, name)
            write(self.checkpoint, {})  # from now on the folder is this experiment's
            try:
                yield summary
            except BaseException as error:
                # What failed by its numbers would fail again, and must not block the next try.
                spent = isinstance(error, SolveError) or not any(self.checkpoint.rglob("[!.]*.*"))
                raise
            finally:
                if spent:
                    shutil.rmtree(self.checkpoint, ignore_errors=True)

    def _outdated(self) -> set[str]:
        """The files of the work that is being replaced, and the figures drawn from it since."""
        names = {*_FILES.get(str(summary_in(self.path).get("command")), ())}
        if RESULT in (*names, *self.files):
            with contextlib.suppress(InputError):
                old = open_result(self.path)
                if old.attrs.get("command") != "sweep":
                    names |= {f"{name}.png" for name in plot.available(old)}
        return names

    def _taken(self, what: str) -> InputError:
        return InputError(
            f"{self.path} holds {what}. Choose another --out, or add --overwrite to replace that."
        )


def summary_in(folder: Path) -> Summary:
    """Empty if there is none, or none that can be read."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / SUMMARY).read_bytes()))
    return {}
