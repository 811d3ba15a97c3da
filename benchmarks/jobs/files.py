"""Seeded files in each format that has a reader. `edges` counts edges or events."""

import json
import pickle

import numpy as np
import pandas as pd

from . import inputs


def prepare(folder, data, format, edges, **options):
    return dict(path=str(_WRITERS[format](folder, edges, **options)))


def _table(path, columns, **options):
    pd.DataFrame(columns).to_csv(path, **dict(header=False, index=False) | options)
    return path


def _citations(edges, features=500):
    return inputs.words(max(edges // 10, 1200), edges, features)


def _events(edges):
    """Sources, targets and rising times."""
    rng = np.random.default_rng(0)
    ends = inputs.pairs(rng, max(edges // 50, 50), edges // 5, 1)
    times = np.sort(rng.integers(10**7, size=edges))
    return *ends[:, rng.integers(ends.shape[1], size=edges)], times


def _planetoid(folder, edges):
    graph = _citations(edges)
    x, y, known = graph["x"], np.eye(7, dtype="int32")[graph["y"]], len(graph["y"]) - 500
    neighbours = pd.Series(graph["receivers"]).groupby(graph["senders"]).agg(list).to_dict()
    parts = dict(x=x[:140], allx=x[:known], tx=x[known:], y=y[:140], ally=y[:known], ty=y[known:])
    for name, part in (parts | dict(graph=neighbours)).items():
        text = pickle.dumps(part, protocol=3)
        # The format dates from Python 2, and names these by their modules of that time.
        text = text.replace(b"numpy._core.multiarray", b"numpy.core.multiarray")
        text = text.replace(b"scipy.sparse._csr\ncsr_array", b"scipy.sparse.csr\ncsr_matrix")
        (folder / f"ind.set.{name}").write_bytes(text)
    _table(folder / "ind.set.test.index", np.arange(known, len(y)))
    return folder


def _linqs(folder, edges):
    graph = _citations(edges, 200)
    ids, words = 7 * np.arange(len(graph["y"])), graph["x"].astype("int8").toarray()
    papers = pd.DataFrame(words, ids).assign(label=[f"topic{y}" for y in graph["y"]])
    _table(folder / "set.content", papers, sep="\t", index=True)
    links = np.column_stack([graph["senders"], graph["receivers"]])[:edges]
    _table(folder / "set.cites", ids[links], sep="\t")
    return folder


def _ogb(folder, edges):
    """Chains of 10 to 40 vertices."""
    rng, raw = np.random.default_rng(0), folder / "raw"
    sizes = rng.integers(10, 41, edges // 24)
    first = np.concatenate([np.arange(size - 1) for size in sizes])
    raw.mkdir()
    for name, array in {
        "num-node-list": sizes,
        "num-edge-list": sizes - 1,
        "edge": np.column_stack([first, first + 1]),
        "node-feat": rng.integers(9, size=(sizes.sum(), 9)),
        "graph-label": rng.integers(2, size=len(sizes)),
    }.items():
        _table(raw / f"{name}.csv.gz", array, compression=dict(method="gzip", compresslevel=1))
    return folder


def _edge_list(folder, edges):
    source, target = inputs.pairs(np.random.default_rng(0), edges // 10, edges, 1, hubs=2)
    return _table(folder / "edges.csv", dict(source=source, target=target), header=True)


def _parquet(folder, edges):
    table = dict(zip(("source", "target", "time"), _events(edges), strict=True))
    pd.DataFrame(table).to_parquet(folder / "events.parquet")
    return folder / "events.parquet"


def _sociopatterns(folder, edges):
    source, target, time = _events(edges)
    return _table(folder / "school_tij.dat", np.column_stack([time, source, target]), sep=" ")


def _jodie(folder, edges):
    table = np.column_stack([*_events(edges), np.zeros((edges, 2), int)])
    names = ["user_id", "item_id", "timestamp", "state_label", "comma_separated_list_of_features"]
    return _table(folder / "jodie.csv", table, header=names)


def _dppin(folder, edges, steps=36):
    (source, target, time), rng = _events(edges), np.random.default_rng(0)
    genes = np.union1d(source, target)
    levels = pd.DataFrame(rng.random((len(genes), steps)).round(3))
    levels.insert(0, "name", [f"gene{gene}" for gene in genes])
    _table(folder / "Node_Features.txt", levels.set_axis(genes), index=True)
    table = dict(source=source, target=target, step=time * steps // 10**7, weight=0.5)
    _table(folder / "Dynamic_PPIN.txt", table)
    return folder


def _snapshot_json(folder, edges, days=50):
    rng, vertices = np.random.default_rng(0), max(edges // days // 10, 20)
    ends = inputs.pairs(rng, vertices, 2 * edges // days, 1).T
    daily = {str(day): rng.permutation(ends)[: len(ends) // 2].tolist() for day in range(days)}
    weights = {day: rng.integers(1, 99, len(rows)).tolist() for day, rows in daily.items()}
    counts = rng.integers(99, size=(days, vertices)).tolist()
    mapping = dict(edge_index=daily, edge_weight=weights)
    (folder / "days.json").write_text(json.dumps(dict(y=counts, edge_mapping=mapping)))
    return folder / "days.json"


def _snapshots(folder, edges):
    return inputs.dense(folder, None, edges // 100, features=16, snapshots=10)["process.path"]


_WRITERS = {
    "planetoid": _planetoid,
    "linqs": _linqs,
    "npz": lambda folder, edges: inputs.write_npz(folder, **_citations(edges)),
    "tu": lambda folder, edges: inputs.write_tu(folder, edges // 62),
    "ogb": _ogb,
    "edge-list": _edge_list,
    "events": lambda folder, edges, **how: inputs.write_events(folder, edges, edges // 50, **how),
    "parquet": _parquet,
    "sociopatterns": _sociopatterns,
    "jodie": _jodie,
    "dppin": _dppin,
    "snapshot-json": _snapshot_json,
    "snapshots": _snapshots,
}
