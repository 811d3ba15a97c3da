"""Events, summed up into one record for each window in which an edge or a vertex changes."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int

from ..._arrays import to_device
from ..._errors import InputError, require_memory
from ..._sorting import changes, grouped, pair_codes, sort_order
from ._stream import EventStream, Observations
from ._windows import Grid


class History(eqx.Module):
    """Step functions of the window, one for each item, in memory proportional to their steps."""

    starts: Int[Array, " items+1"]
    windows: Int[Array, " records+1"]
    values: dict[str, Array]
    depth: int = eqx.field(static=True)

    def __init__(self, item: Any, window: Any, items: int, grid: Grid, **values: Any) -> None:
        """Records come sorted by item, then window. A last one, of zeros, stands for none."""
        self.starts = to_device(np.append(0, np.bincount(item, None, items).cumsum()).astype("i4"))
        self.windows = to_device(np.append(window.astype("i4"), np.int32(-1)))
        self.values = {
            name: to_device(np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)]))
            for name, array in values.items()
        }
        self.depth = grid.size.bit_length()

    def at(self, window: Int[Array, "..."]) -> tuple[dict[str, Array], Int[Array, " items"]]:
        """Each item's latest values up to `window` (one, or one each), and their age in windows."""

        def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = low + (high - low) // 2
            past = (low < high) & (self.windows[middle] <= window)
            return jnp.where(past, middle + 1, low), jnp.where(past, high, middle)

        end = jax.lax.fori_loop(0, self.depth, halve, (self.starts[:-1], self.starts[1:]))[0]
        row = jnp.where(end > self.starts[:-1], end - 1, len(self.windows) - 1)
        return {name: array[row] for name, array in self.values.items()}, window - self.windows[row]


class ByPair(NamedTuple):
    """The events of edges, sorted by pair and window. `row` points back into the stream."""

    senders: Int[np.ndarray, " pairs"]
    receivers: Int[np.ndarray, " pairs"]
    pair: Int[np.ndarray, " events"]
    window: Int[np.ndarray, " events"]
    row: Int[np.ndarray, " events"]


def by_pair(stream: EventStream, grid: Grid, directed: bool) -> ByPair:
    """Group events by pair. Removing a vertex removes each of its edges; loops are left out."""
    vertices, senders, receivers = len(stream.ids), stream.senders, stream.receivers
    if vertices**2 * grid.size >= 2**63:
        raise InputError(f"{grid.size:,} windows are too many for {vertices:,} vertices.")
    row = np.flatnonzero((receivers >= 0) & (receivers != senders))
    first, second = senders[row], receivers[row]
    if len(leaving := np.flatnonzero((receivers < 0) & stream.removed)):
        edges = pd.DataFrame(dict(first=first, second=second)).drop_duplicates()
        degrees = np.bincount(edges.to_numpy().ravel(), None, vertices)
        require_memory(200 * int(degrees[senders[leaving]].sum()), "Removing these vertices' edges")
        gone = pd.DataFrame(dict(vertex=senders[leaving], row=leaving))
        cut = pd.concat(edges.merge(gone, left_on=end, right_on="vertex") for end in edges)
        first, second = np.append(first, cut["first"]), np.append(second, cut["second"])
        row = np.append(row, cut["row"])
    keys = pair_codes(first, second, vertices, directed) * grid.size
    keys += grid.window(stream.times)[row]
    order = sort_order(keys)
    code, window = np.divmod(keys[order], grid.size)
    new = changes(code)
    senders, receivers = (end.astype(np.int32) for end in np.divmod(code[new], vertices))
    return ByPair(senders, receivers, new.cumsum() - 1, window, row[order])


def edge_history(
    stream: EventStream, pairs: ByPair, grid: Grid, kept: float, fading: bool, timed: bool
) -> History:
    """Each pair's weight at the end of a window, of which the share `kept` reaches the next."""
    new = changes(pairs.pair, pairs.window)
    record, pair, window = new.cumsum() - 1, pairs.pair[new], pairs.window[new]
    times, size = stream.times[pairs.row], len(pair)
    counted, carried = np.ones(len(times), bool), ~changes(pair)
    if stream.removed.any():
        removed = stream.removed[pairs.row]
        removal = _latest(record[removed], times[removed], size)
        counted, carried = times > removal[record], carried & np.isinf(removal)

    age = np.clip(pairs.window + 1 - (times - grid.start) / grid.width, 0, 1)
    weights = stream.weights[pairs.row] * counted * (kept**age if fading else 1)
    values = dict(weight=np.bincount(record, weights, size).astype(float))
    if kept > 0:
        gaps = np.diff(window, prepend=0) * carried
        values["weight"] = _accumulate(values["weight"], carried * kept**gaps)
    if stream.edge_x.shape[1]:
        share = counted / np.maximum(np.bincount(record, counted, size), 1)[record]
        values["x"] = np.add.reduceat(stream.edge_x[pairs.row] * share[:, None], new.nonzero()[0])
    if timed:
        values["age"] = -_latest(record, -age, size)
    return History(pair, window, len(pairs.senders), grid, **values)


def vertex_history(stream: EventStream, pairs: ByPair, grid: Grid) -> tuple[History, np.ndarray]:
    """Whether each vertex is there and how active it is; and the first window that shows it.

    A record's `counts` are the events and the distinct partners in its window, then both so far.
    Its `next` is the next window with a sighting, or -1.
    """
    vertices, (pair, window, row) = len(stream.ids), pairs[2:]
    if stream.removed.any():
        pair, window, row = (column[~stream.removed[row]] for column in (pair, window, row))
    own = (stream.receivers == stream.senders) & ~stream.removed | (stream.receivers < 0)
    own = np.flatnonzero(own)
    keys = [(ends.astype(np.int64) * grid.size)[pair] + window for ends in pairs[:2]]
    keys += [stream.senders[own].astype(np.int64) * grid.size + grid.window(stream.times[own])]
    keys, record = _records(np.concatenate(keys), vertices * grid.size)
    (vertex, at), size = np.divmod(keys, grid.size), len(keys)

    def tally(events: Any) -> np.ndarray:
        ends = record[: 2 * len(pair)].reshape(2, -1)[:, events]
        return np.bincount(ends.ravel(), None, size)

    counts = np.empty((4, size), jnp.result_type(float))
    counts[0] = events = tally(slice(None))
    counts[1] = events - tally(np.flatnonzero(~changes(pair, window)))
    counts[2] = _running(events, vertex)
    counts[3] = _running(tally(np.flatnonzero(changes(pair))), vertex)

    there = np.ones(size, bool)
    if stream.removed[own].any():
        rows = np.concatenate([row, row, own])
        times, removed = stream.times[rows], stream.removed[rows]
        there = _latest(record, times, size) > _latest(record[removed], times[removed], size)
    seen = np.flatnonzero(there)
    first = changes(vertex[seen])
    # A first sighting is the arrival, or else belongs to the next vertex.
    following = np.append(np.where(first, -1, at[seen]), -1)[there.cumsum()]
    history = History(
        vertex, at, vertices, grid, there=there, counts=counts.T, next=following.astype(np.int32)
    )
    arrival = np.full(vertices, grid.size, np.int32)
    arrival[vertex[seen[first]]] = at[seen[first]]
    return history, arrival


def observed_history(table: Observations, vertices: int, grid: Grid) -> History:
    """The last value that each vertex had in each window."""
    window = grid.window(table.times)
    last = changes(table.vertices[::-1], window[::-1])[::-1] & (window < grid.size)
    values = dict(value=table.values[last], known=np.ones(last.sum(), bool))
    return History(table.vertices[last], window[last], vertices, grid, **values)


def _records(keys: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys and the place of each among them; by a table of all, if that is small."""
    if bound > 8 * len(keys):
        keys, _, record = grouped(keys)
        return keys, record
    used = np.zeros(bound, bool)
    used[keys] = True
    return np.flatnonzero(used), used.cumsum(dtype=np.int32)[keys] - 1


def _latest(record: np.ndarray, times: np.ndarray, size: int) -> np.ndarray:
    latest = np.full(size, -np.inf)
    np.maximum.at(latest, record, times)
    return latest


def _running(counts: np.ndarray, item: np.ndarray) -> np.ndarray:
    """The running total of each item, whose entries are consecutive."""
    starts, steps = np.flatnonzero(changes(item)), counts.copy()
    steps[starts[1:]] -= np.add.reduceat(counts, starts)[:-1]
    return steps.cumsum(out=steps)


def _accumulate(added: Float[np.ndarray, " n"], carried: Float[np.ndarray, " n"]) -> np.ndarray:
    """Solve `total[i] = added[i] + carried[i] * total[i - 1]` by doubling the stride."""
    total, stride = added.copy(), 1
    while carried.any():
        total[stride:] += carried[stride:] * total[:-stride]
        carried = np.append(np.zeros(stride), carried[stride:] * carried[:-stride])
        stride *= 2
    return total
