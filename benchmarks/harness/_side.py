"""One side of a case, as it runs inside a worker."""

import pkgutil
import resource
import sys
import time

import numpy as np


class Side:
    def call(self, function, arguments):
        return pkgutil.resolve_name(function)(**arguments)

    def start(self, function, arguments):
        """Build the work, or each of its forms, and keep the fastest. Returns what is known."""
        built = self.call(function, arguments)
        forms = built if isinstance(built, dict) else {"": built}
        tried = {name: _try(work.sample or work) for name, work in forms.items()}
        form = min(tried, key=lambda name: tried[name][2])
        self.work, (result, first, warm) = forms[form], tried[form]
        self.result = self.work.run() if self.work.sample else result
        return dict(
            form=form,
            forms={name: found[2] for name, found in tried.items()},
            first=first,
            seconds=warm,
            steps=(self.work.sample or self.work).steps,
            memory=peak_memory(),
            note=self.work.note(self.result),
            command=self.work.command,
        )

    def once(self, function, arguments):
        output, seconds = _timed(self.call(function, arguments).run)
        return output, dict(seconds=seconds, memory=peak_memory())

    def again(self):
        work = self.work.sample or self.work
        return _timed(work.run)[1] / work.steps

    def answer(self):
        return {name: np.asarray(a) for name, a in self.work.answer(self.result).items()}

    def given(self):
        return self.work.given()

    def written(self, output):
        return self.work.written and self.work.written(output)


def peak_memory():
    """Bytes resident in this process, or in the largest command that it has run."""
    peaks = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return max(peak.ru_maxrss for peak in peaks) * (1 if sys.platform == "darwin" else 1024)


def _try(work):
    """The result, the time of the first call, and that of a step of the second."""
    first = _timed(work.run)[1]
    result, second = _timed(work.run)
    return result, first, second / work.steps


def _timed(run):
    start = time.perf_counter()
    result = run()
    return result, time.perf_counter() - start
