"""Running a case: our side, its peers in turn with it, and the command line."""

import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np

from ._case import distance
from ._workers import Failure, Missing, Nursery

_COMMAND = "benchmarks.jobs.commands:command"


class Runner:
    """`limit` is the seconds that one size may take, and `patience` those for repeated timings."""

    def __init__(self, data=None, commands=(), limit=300.0, patience=2.0):
        self.data, self.commands, self.limit, self.patience = data, commands, limit, patience
        self.nurseries, self.deadline = {}, 0.0

    def results(self, case, sizes):
        """One result for each size. The sizes share a process, and so must rise."""
        ours = None
        with contextlib.ExitStack() as stack:
            cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-"))
            for size in (size for size in case.sizes if size in sizes):
                start = time.monotonic()
                self.deadline = start + self.limit
                result = dict(case=case.name, size=size, tolerance=case.tolerance, goal=case.goal)
                try:
                    ours = ours or stack.enter_context(self._worker(case.job, cache))
                    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
                        self._measure(case, size, ours, Path(folder), cache, result)
                except Failure as failure:
                    result["error"] = str(failure)
                    ours = ours and ours.__exit__()
                yield result | dict(wall=time.monotonic() - start)

    def _measure(self, case, size, ours, folder, cache, result):
        arguments = dict(folder=folder, data=self.data) | case.sizes[size]
        if case.prepare:
            with self._worker(case.prepare, folder / "preparing") as worker:
                arguments |= worker.ask(self.deadline, "call", case.prepare, arguments)
        mine = result["ours"] = ours.ask(self.deadline, "start", case.job, arguments)
        command, answer = mine.pop("command"), ours.ask(self.deadline, "answer")
        if not all(np.isfinite(np.asarray(value, float)).all() for value in answer.values()):
            raise Failure("our answer is not finite")
        given = ours.ask(self.deadline, "given") if case.peers else {}
        peers, sides = result.setdefault("peers", []), [(ours, mine)]
        with contextlib.ExitStack() as stack:
            for peer in case.peers:
                peers.append(theirs := dict(name=peer.name, goal=peer.goal))
                try:
                    worker = stack.enter_context(self._worker(peer.function, folder / "peer"))
                except Missing as missing:
                    theirs["missing"] = str(missing)
                    continue
                theirs |= worker.ask(self.deadline, "start", peer.function, given | peer.options)
                theirs["gap"] = distance(worker.ask(self.deadline, "answer"), answer)
                sides.append((worker, theirs))
            self._alternate(sides)
        if command and size in self.commands:
            with self._worker(_COMMAND, cache) as worker:
                output, found = worker.ask(self.deadline, "once", _COMMAND, dict(words=command))
            written = ours.ask(self.deadline, "written", output)
            result["command"] = found | (dict(gap=distance(written, answer)) if written else {})

    def _alternate(self, sides):
        """Each side gets as many more calls as the others, and keeps its least time."""
        spent, each = 0.0, sum(found["seconds"] * found["steps"] for _, found in sides)
        for _ in range(20):
            if spent + each > self.patience * len(sides):
                break
            spent += each
            for worker, found in sides:
                found["seconds"] = min(found["seconds"], worker.ask(self.deadline, "again"))

    def _worker(self, function, cache):
        module = function.partition(":")[0]
        if module not in self.nurseries:
            self.nurseries[module] = Nursery(module)
        return self.nurseries[module].worker(str(cache))
