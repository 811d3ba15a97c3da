"""The links of each window and the rivals that they are ranked against, drawn on the host."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from ..._sorting import Ints, changes, distinct, grouped, pair_codes, sort_order
from ._process import Events
from ._stream import EventStream
from ._windows import Grid


class Contacts(NamedTuple):
    """Events that join two vertices, in order of window. `row` points back into the stream."""

    senders: Ints
    receivers: Ints
    window: Ints
    row: Ints

    @staticmethod
    def of(stream: EventStream, grid: Grid) -> Contacts:
        senders, receivers = stream.senders.astype(np.int64), stream.receivers.astype(np.int64)
        row = np.flatnonzero((receivers >= 0) & (receivers != senders) & ~stream.removed)
        # Equal times get one order, whatever else the stream holds.
        moment, pair = changes(stream.times).cumsum(), senders * len(stream.ids) + receivers
        row = row[sort_order(pair[row])]
        row = row[sort_order(moment[row])]
        run = changes(moment[row], pair[row]).cumsum()
        tied = np.bincount(run)[run] > 1
        row[tied] = row[tied][np.lexsort((*stream.edge_x[row[tied]].T, run[tied]))]
        return Contacts(senders[row], receivers[row], grid.window(stream.times[row]), row)

    def pick(self, rows: np.ndarray | slice) -> Contacts:
        return Contacts(*(column[rows] for column in self))

    def firsts(self, vertices: int, directed: bool) -> Contacts:
        """The first contact of each pair."""
        pairs = pair_codes(self.senders, self.receivers, vertices, directed)
        return self.pick(np.sort(grouped(pairs).first))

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
    records = sort_order(windows)
    pieces = np.arange(events.pieces + 2)
    moves, starts = (np.searchsorted(w, pieces) for w in (windows[records], contacts.window))
    for piece in range(events.pieces):
        changed = records[moves[piece] : moves[piece + 1]]
        present[vertex[changed]] = there[changed]
        ahead = contacts.pick(slice(starts[piece + 1], starts[piece + 2]))
        if (known := present[ahead.senders] & present[ahead.receivers]).any():
            yield piece, present.copy(), ahead.pick(known)


def runs(
    present: Bool[np.ndarray, " vertices"],
    ahead: Contacts,
    past: Contacts,
    negatives: int,
    directed: bool,
    rng: np.random.Generator,
) -> tuple[Ints, Int[np.ndarray, "rows 1+negatives"]]:
    """The source of each distinct link `ahead`; then its destination and its distinct rivals.

    Rivals are the source's partners in the `past` as far as they go, and then anyone present. A
    link whose source has too few vertices left to choose from is left out.
    """
    known, place = np.flatnonzero(present), np.cumsum(present) - 1
    size = len(known)

    links, sources = ahead.firsts(len(present), directed), np.zeros(len(present), bool)
    sources[links.senders] = True

    def codes(contacts: Contacts) -> Ints:
        ends = contacts.ends(directed)
        senders, receivers = place[ends[:, sources[ends[0]] & present[ends[1]]]]
        return distinct(senders * size + receivers)

    barred = distinct(codes(ahead), place[links.senders] * (size + 1))
    bounds = (place[links.senders] + np.arange(2)[:, None]) * size
    enough = size - np.diff(np.searchsorted(barred, bounds), axis=0)[0] >= negatives
    links, bounds = links.pick(enough), bounds[:, enough]

    former = np.setdiff1d(codes(past), barred, assume_unique=True)
    low, high = np.searchsorted(former, bounds)
    taken = np.minimum(high - low, negatives)
    old = low[:, None] + _subsets(high - low, taken, negatives, rng)
    # The others are drawn by their rank among the codes that are not skipped.
    skipped = distinct(barred, former)
    low, high = bounds - np.searchsorted(skipped, bounds)
    new = low[:, None] + _subsets(high - low, negatives - taken, negatives, rng)
    new += np.searchsorted(skipped - np.arange(len(skipped)), new, "right")
    first = np.arange(negatives) < taken[:, None]
    rivals = np.where(first, np.append(former, 0)[old], new[:, ::-1]) % size
    return links.senders, np.column_stack([links.receivers, known[rivals]])


def _subsets(
    sizes: Ints, wanted: Ints, width: int, rng: np.random.Generator
) -> Int[np.ndarray, "rows width"]:
    """Each row starts with `wanted` distinct numbers below its size, by Floyd's algorithm."""
    chosen = np.zeros((len(sizes), width), np.int64)
    for column in range(wanted.max(initial=0)):
        rows = np.flatnonzero(column < wanted)
        top = sizes[rows] - wanted[rows] + column
        drawn = rng.integers(top + 1)
        repeated = (chosen[rows, :column] == drawn[:, None]).any(1)
        chosen[rows, column] = np.where(repeated, top, drawn)
    return chosen
