"""What a case declares, and what its two sides hand to the harness."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

SIZES = ("small", "large", "tenfold")


class Goal(NamedTuple):
    """`"faster"` and `"slower"` bound a ratio to a peer, and `"seconds"` our own time."""

    kind: str
    bound: float


class Peer(NamedTuple):
    """`function(**given, **options)` returns a `Work` for each form. The fastest form is timed."""

    name: str
    function: str
    options: dict = {}  # noqa: RUF012 (a default, never changed)
    goal: Goal | None = None


class Case(NamedTuple):
    """`job(folder, data, **sizes[size])` returns our `Work`. Functions are `"module:name"`.

    `prepare` takes the same arguments, runs in a process of its own so that its time and memory
    do not count, and returns more arguments for the job.
    """

    name: str
    job: str
    sizes: dict[str, dict]
    peers: tuple[Peer, ...] = ()
    tolerance: float = 1e-3
    prepare: str | None = None
    goal: Goal | None = None

    @property
    def group(self):
        return self.name.partition("/")[0]


class Work(NamedTuple):
    """`run` is timed and must wait for the device. `answer` turns its result into named arrays.

    - `steps`: times are divided by it.
    - `sample`: a shorter `Work` to time instead, for a slow peer whose steps all cost the same.
    - `given`: makes the arguments of the peers, as plain data.
    - `command`: the same work as arguments of `gcl-dyn`. `written(output)` reads its answer.
    - `note`: makes a remark from the result.
    """

    run: Callable[[], Any]
    answer: Callable[[Any], dict] = dict
    steps: int = 1
    sample: Work | None = None
    given: Callable[[], dict] = dict
    command: list | None = None
    written: Callable[[str], dict] | None = None
    note: Callable[[Any], str] = lambda _: ""


def distance(theirs, ours):
    """The largest relative difference over the arrays of `theirs`. It is NaN if they have none."""
    gaps = []
    for name, value in theirs.items():
        a, b = np.asarray(value, float), np.asarray(ours[name], float)
        same = a.shape == b.shape
        gaps.append(np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) if same else np.inf)
    return float(np.max(gaps or [np.nan]))
