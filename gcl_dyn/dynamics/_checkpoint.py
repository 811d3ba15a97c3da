"""The files from which one pass over the segments can be taken up again.

A save adds two, named by the pass and by how many segments are done: the learner, and the records
since the save before. No record is written twice, and only the last two learners are kept.
"""

import contextlib
import math
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jax import monitoring

from .._archive import RESTORED, SAVING, ArchiveError, Arrays, from_arrays, pack, to_arrays, unpack
from .._files import claimed, remove_drafts, write
from .._fingerprint import fingerprint

INTERVAL = 5.0  # the least seconds between saves
PATIENCE = 20  # and the least, in lengths of the last save: a large one must not slow the solve


class Progress(NamedTuple):
    """Where a pass is after `done` segments, and the records and seconds since segment `first`."""

    done: int
    learner: Any
    first: int = 0
    records: tuple[Arrays, ...] = ()
    seconds: float = 0.0


class Checkpoint:
    """Pass `number` of a solve. `identity` is all that decides what the pass computes."""

    def __init__(self, folder: Path, number: int, identity: Any) -> None:
        self.folder, self.number = folder, number
        with _saving():
            self.owner = dict(solve=fingerprint(identity), release=metadata.version("gcl-dyn"))
        # Replaced in one assignment, so that Ctrl-C never finds it half changed.
        self.progress = Progress(0, None)
        self.learners: list[int] = []
        self.due = math.inf

    @contextlib.contextmanager
    def resumed(self, learner: Any) -> Iterator[tuple[int, Any, list[Arrays]]]:
        """The position, learner and records saved so far. Leaving saves what was added since."""
        with claimed(self.folder):
            with _saving():
                done, learner, records = self._load(learner)
                remove_drafts(self.folder, "pass-*.npz")
            self.progress, self.due = Progress(done, learner, done), time.monotonic() + INTERVAL
            try:
                yield done, learner, records
            except KeyboardInterrupt:
                self._save()
                raise
            self._save()

    def add(self, done: int, learner: Any, record: Arrays, seconds: float) -> None:
        """Note a finished chunk, and save if it is time."""
        _, _, first, records, spent = self.progress
        self.progress = Progress(done, learner, first, (*records, record), spent + seconds)
        if time.monotonic() >= self.due:
            self._save()

    def _save(self) -> None:
        done, learner, first, records, seconds = self.progress
        if not records:
            return
        started = time.monotonic()
        with _saving():
            header = self.owner | dict(first=first, seconds=seconds)
            contents = {  # the learner comes last, so it never lacks its records
                self._name("records", done): pack(joined(records), **header),
                self._name("learner", done): pack(to_arrays(learner), **self.owner),
            }
            stale = [self._name("learner", old) for old in self.learners if old != first]
            write(self.folder, contents, stale)
        self.progress, self.learners = Progress(done, learner, done), [first, done]
        now = time.monotonic()
        self.due = now + max(INTERVAL, PATIENCE * (now - started))

    def _load(self, fresh: Any) -> tuple[int, Any, list[Arrays]]:
        """The latest learner whose records are all there."""
        files = self.folder.glob(f"pass-{self.number}-learner-{'[0-9]' * 9}.npz")
        self.learners = sorted((int(file.stem[-9:]) for file in files), reverse=True)
        for done in self.learners:
            arrays, _ = self._read("learner", done)
            learner = from_arrays(fresh, arrays, self.folder / self._name("learner", done))
            records, position, seconds = [], done, 0.0
            while position > 0 and (self.folder / self._name("records", position)).exists():
                record, header = self._read("records", position)
                records.append(record)
                position, seconds = header["first"], seconds + header["seconds"]
            if position == 0:
                monitoring.record_event_time_span(RESTORED, 0.0, seconds)
                return done, learner, records[::-1]
        return 0, fresh, []

    def _read(self, kind: str, done: int) -> tuple[Arrays, dict[str, Any]]:
        try:
            arrays, header = unpack(self.folder / self._name(kind, done))
        except ArchiveError as error:
            raise ArchiveError(f"{error} Delete it, and what it held is solved again.") from None
        if header.get("solve") != self.owner["solve"]:
            whose = "another solve: its data, model, settings, code or kind of device differ"
            if header.get("release") != self.owner["release"]:
                whose = f"another solve, or another release (gcl-dyn {header.get('release')})"
            raise ArchiveError(
                f"{self.folder} holds the checkpoint of {whose}. Choose another folder, or delete "
                "this one to start again."
            )
        return arrays, header

    def _name(self, kind: str, done: int) -> str:
        return f"pass-{self.number}-{kind}-{done:09d}.npz"


def joined(records: Any) -> Arrays:
    return {name: np.concatenate([record[name] for record in records]) for name in records[0]}


@contextlib.contextmanager
def _saving() -> Iterator[None]:
    """Tell whoever times the solve that this is no part of it."""
    started = time.time()
    yield
    monitoring.record_event_time_span(SAVING, started, time.time())
