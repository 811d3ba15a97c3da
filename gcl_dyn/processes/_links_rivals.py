"""The links of each window and the rivals that they are ranked against, drawn on the host."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from ._events import Events
from ._events_stream import EventStream
from ._events_windows import Grid

Ints = Int[np.ndarray, " rows"]


class Contacts(NamedTuple):
    """Events that join two vertices, in order of window. `row` points back into the stream."""

    senders: Ints
    receivers: Ints
    window: Ints
    row: Ints

    @staticmethod
    def of(stream: EventStream, grid: Grid) -> "Contacts":
        senders, receivers = stream.senders.astype(np.int64), stream.receivers.astype(np.int64)
        row = np.flatnonzero((receivers >= 0) & (receivers != senders) & ~stream.removed)
        # Equal times get one order, whatever else the stream holds.
        keys = *stream.edge_x[row].T, receivers[row], senders[row], stream.times[row]
        row = row[np.lexsort(keys)]
        return Contacts(senders[row], receivers[row], grid.window(stream.times[row]), row)

    def pick(self, rows: np.ndarray | slice) -> "Contacts":
        return Contacts(*(column[rows] for column in self))

    def ends(self, directed: bool) -> Int[np.ndarray, "2 ends"]:
        """Senders and receivers, which unless `directed` are listed both ways."""
        ends = np.stack([self.senders, self.receivers])
        return ends if directed else np.hstack([ends, ends[::-1]])


def upcoming(events: Events, contacts: Contacts) -> Iterator[tuple[int, np.ndarray, Contacts]]:
    """Each piece, who is present in it, and the next window's contacts among them, if any."""
    history = events.vertices
    windows, there = np.asarray(history.windows)[:-1], np.asarray(history.values["there"])
    vertex = np.repeat(np.arange(events.topology.vertices), np.diff(np.asarray(history.starts)))
    present: Bool[np.ndarray, " vertices"] = np.zeros(events.topology.vertices, bool)
    records = np.argsort(windows, kind="stable")
    pieces = np.arange(events.pieces + 2)
    changes, starts = (np.searchsorted(w, pieces) for w in (windows[records], contacts.window))
    for piece in range(events.pieces):
        changed = records[changes[piece] : changes[piece + 1]]
        present[vertex[changed]] = there[changed]
        ahead = contacts.pick(slice(starts[piece + 1], starts[piece + 2]))
        if (known := present[ahead.senders] & present[ahead.receivers]).any():
            yield piece, present.copy(), ahead.pick(known)


def pair_codes(senders: Ints, receivers: Ints, vertices: int, directed: bool) -> Ints:
    if not directed:
        senders, receivers = np.minimum(senders, receivers), np.maximum(senders, receivers)
    return senders.astype(np.int64) * vertices + receivers


def runs(
    present: Bool[np.ndarray, " vertices"],
    ahead: Contacts,
    past: Contacts,
    negatives: int,
    directed: bool,
    generator: np.random.Generator,
) -> tuple[Ints, Int[np.ndarray, "rows 1+negatives"]]:
    """The source of each distinct link `ahead`; then its destination and its distinct rivals.

    Rivals are the source's partners in the `past` as far as they go, and then anyone present. A
    link whose source has too few vertices left to choose from is left out.
    """
    known, place = np.flatnonzero(present), np.cumsum(present) - 1
    size = len(known)

    def codes(ends: np.ndarray) -> Ints:
        senders, receivers = place[ends[:, present[ends].all(0)]]
        return np.unique(senders * size + receivers)

    distinct = pair_codes(ahead.senders, ahead.receivers, len(present), directed)
    links = ahead.pick(np.sort(np.unique(distinct, return_index=True)[1]))
    barred = np.union1d(codes(ahead.ends(directed)), place[links.senders] * (size + 1))
    bounds = (place[links.senders] + np.arange(2)[:, None]) * size
    enough = size - np.diff(np.searchsorted(barred, bounds), axis=0)[0] >= negatives
    links, bounds = links.pick(enough), bounds[:, enough]

    former = np.setdiff1d(codes(past.ends(directed)), barred, assume_unique=True)
    low, high = np.searchsorted(former, bounds)
    taken = np.minimum(high - low, negatives)
    old = low[:, None] + _distinct(high - low, taken, negatives, generator)
    # The others are drawn by their rank among the codes that are not skipped.
    skipped = np.union1d(barred, former)
    low, high = bounds - np.searchsorted(skipped, bounds)
    new = low[:, None] + _distinct(high - low, negatives - taken, negatives, generator)
    new += np.searchsorted(skipped - np.arange(len(skipped)), new, "right")
    first = np.arange(negatives) < taken[:, None]
    rivals = np.where(first, np.append(former, 0)[old], new[:, ::-1]) % size
    return links.senders, np.column_stack([links.receivers, known[rivals]])


def _distinct(
    sizes: Ints, wanted: Ints, width: int, generator: np.random.Generator
) -> Int[np.ndarray, "rows width"]:
    """Each row starts with `wanted` distinct numbers below its size, by Floyd's algorithm."""
    chosen = np.zeros((len(sizes), width), np.int64)
    for column in range(wanted.max(initial=0)):
        rows = np.flatnonzero(column < wanted)
        top = sizes[rows] - wanted[rows] + column
        drawn = generator.integers(top + 1)
        repeated = (chosen[rows, :column] == drawn[:, None]).any(1)
        chosen[rows, column] = np.where(repeated, top, drawn)
    return chosen
