"""Public formats of graphs over time: SocioPatterns, JODIE, DPPIN and snapshot JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError, count, require_memory
from .._sorting import grouped, pair_codes
from ..graphs import check_pairs
from ..processes import Clock, EventStream, Snapshots
from ._reading import reading
from ._tables._fixed import fixed_table
from ._tables._read import read_table, users_and_items


def read_sociopatterns(contacts: Path, *, vertices: Any = None) -> Any:
    """Contacts `t i j`, labelled by the class or department in the metadata file beside them."""
    stem = contacts.name.split("_tij")[0].split("_proximity")[0]
    beside = contacts.with_name(f"{stem}_metadata.txt")
    options: dict[str, Any] = dict(time=0, source=1, target=2, time_unit="s")
    if vertices is not None or beside.exists():
        options |= dict(vertices=beside if vertices is None else vertices, label=1, features=[])
    return read_table(contacts, **options)


def read_jodie(path: Path) -> EventStream:
    """`user, item, time, state, features...`. The states label users, if they ever differ."""
    table = fixed_table(path, 4, skipped=1)
    users, items = users_and_items(table.ids(0), table.ids(1))
    times, edge_x = table.numbers(2), table.matrix(slice(4, None))
    states, labels = table.numbers(3).astype(int), None
    if (states != states[0]).any():
        highest: Any = pd.Series(states, [np.asarray(users), times]).groupby(level=[0, 1]).max()
        labels = highest if highest.nunique() > 1 else None
    return EventStream(users, items, times, edge_x=edge_x, labels=labels, time_unit="s")


def read_dppin(edges: Path, *, labelled: bool = False) -> EventStream:
    """Interactions at each step, with each gene's expression as its feature.

    Nearly all genes are in one class, so `Node_Labels.xlsx` is read only if `labelled`.
    """
    genes, links = fixed_table(edges.with_name("Node_Features.txt"), 3), fixed_table(edges, 4)
    ids, names = np.asarray(genes.ids(0)), np.asarray(genes.ids(1))
    levels = pd.DataFrame(genes.matrix(slice(2, None), optional=True), ids).stack().dropna()
    labels = None
    if labelled:
        with reading(path := edges.with_name("Node_Labels.xlsx")):
            kinds: Any = pd.read_excel(path).drop_duplicates("Node").set_index("Node")["Label"]
            labels = pd.Series(names, ids).map(kinds)
    # Every gene is measured from the first step on, even one that never interacts.
    sources = np.append(ids, links.ids(0))
    targets = np.append(np.full(len(ids), None), links.ids(1))
    times, weights = (np.pad(links.numbers(column), (len(ids), 0)) for column in (2, 3))
    features = levels.to_frame()
    return EventStream(sources, targets, times, weights=weights, features=features, labels=labels)


def daily_counts(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts (days, vertices), candidate edges (edges, 2) and their weights (days, edges)."""
    with reading(path):
        stored = json.loads(path.read_bytes())
        counts, mapping = np.array(stored["y"], float, ndmin=2), stored["edge_mapping"]
        days = [str(day) for day in range(len(counts))]
        listed = [np.array(mapping["edge_index"][day], int).reshape(-1, 2) for day in days]
        pairs = np.concatenate(listed)
        senders, receivers = check_pairs(pairs[:, 0], pairs[:, 1], counts.shape[1])
        _, first, edge = grouped(pair_codes(senders, receivers, counts.shape[1], directed=True))
        ends = pairs[first]
        require_memory(8 * len(days) * len(ends), f"The snapshots of {path}")
        phi = np.zeros((len(days), len(ends)))
        day = np.repeat(np.arange(len(days)), [len(rows) for rows in listed])
        weights = np.concatenate([mapping["edge_weight"][day] for day in days])
        np.add.at(phi, (day, edge), weights)
    return counts, ends, phi


def read_snapshot_json(path: Path, *, lags: int = 7, interpolation: str = "hold") -> Snapshots:
    """Each day's graph, with the last `lags` counts as features and the next one as the target.

    Counts become log(1 + count), which fits nothing to the data. Day k is at t = k, so the path
    starts at `lags - 1` and leaves the last day to be a target.
    """
    counts, ends, phi = daily_counts(path)
    if count("lags", lags) >= len(counts):
        raise InputError(f"lags must be below the {len(counts)} days of {path}; got {lags}.")
    if not (counts >= 0).all():
        raise InputError(f"{path}: y must hold counts of at least 0.")
    level, days = np.log1p(counts), np.arange(lags - 1, len(counts) - 1)
    x = np.lib.stride_tricks.sliding_window_view(level[:-1], lags, axis=0)
    options: dict[str, Any] = dict(
        interpolation=interpolation, clock=Clock(unit="day", seconds=86400.0)
    )
    return Snapshots(days, x, level[days + 1, :, None], *ends.T, phi=phi[days], **options)
