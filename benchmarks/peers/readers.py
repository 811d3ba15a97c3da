"""Our readers' jobs in pandas, SciPy and NetworkX. They trust the file, which ours do not."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from ..harness import Work
from . import summary


def _engines(read, answer):
    """A form for each of pandas's quick parsers."""
    return {
        engine: Work(partial(read, partial(pd.read_csv, engine=engine)), answer)
        for engine in ("c", "pyarrow")
    }


def _undirected(senders, receivers, vertices):
    """Each edge both ways, sorted, without loops or repeats."""
    kept = senders != receivers
    entries = np.ones(kept.sum(), bool), (senders[kept], receivers[kept])
    adjacency = scipy.sparse.csr_array(entries, (vertices, vertices))
    return *(adjacency + adjacency.T).tocoo().coords, vertices


def _numbered(sources, targets):
    codes, ids = pd.factorize(pd.concat([sources, targets]))
    return *np.split(codes, 2), len(ids)


def edge_list(path):
    def read(csv):
        table = csv(path)
        return [(*_undirected(*_numbered(table.source, table.target)), None, None)]

    return _engines(read, summary.of_graphs)


def networkx(network):
    from networkx import to_scipy_sparse_array

    return Work(
        lambda: [(*to_scipy_sparse_array(network).tocoo().coords, len(network), None, None)],
        summary.of_graphs,
    )


def npz(path):
    def read():
        with np.load(path) as stored:
            adjacency, x = (
                scipy.sparse.csr_array(
                    tuple(stored[f"{name}_{part}"] for part in ("data", "indices", "indptr")),
                    tuple(stored[f"{name}_shape"]),
                )
                for name in ("adj", "attr")
            )
            y = stored["labels"]
        return [(*_undirected(*adjacency.tocoo().coords, len(y)), x, y)]

    return Work(read, summary.of_graphs)


def linqs(path):
    def read(csv):
        papers, links = (
            csv(f"{path}/set.{n}", sep="\t", header=None) for n in ("content", "cites")
        )
        ends = (pd.Index(papers[0]).get_indexer(links[column]) for column in links)
        x = scipy.sparse.csr_array(papers.iloc[:, 1:-1].to_numpy("float32"))
        return [(*_undirected(*ends, len(papers)), x, pd.factorize(papers.iloc[:, -1], True)[0])]

    return _engines(read, summary.of_graphs)


def ogb(path):
    def read(csv):
        names = "num-node-list", "num-edge-list", "edge", "node-feat", "graph-label"
        sizes, bonds, ends, x, y = (
            csv(f"{path}/raw/{n}.csv.gz", header=None).values for n in names
        )
        edges, rows = np.split(ends, bonds.cumsum()[:-1]), np.split(x, sizes.cumsum()[:-1])
        parts = zip(edges, rows, y, strict=True)
        return [(e.ravel(), e[:, ::-1].ravel(), len(x), x, y) for e, x, y in parts]

    return _engines(read, summary.of_graphs)


def stream(path, columns=(0, 1, 2), bipartite=False, **options):
    """Read, sort by time, and number the vertices."""

    def read(load):
        table = load(path, **options)
        table = table.sort_values(table.columns[columns[2]], kind="stable")
        sources, targets, times = (table.iloc[:, column] for column in columns)
        senders, receivers, vertices = _numbered(sources, -1 - targets if bipartite else targets)
        return senders, receivers, times.to_numpy(), vertices

    def answer(found):
        return summary.of_stream(*found)

    if path.endswith(".parquet"):
        return Work(partial(read, pd.read_parquet), answer)
    return _engines(read, answer)


def dppin(path):
    edges = stream(f"{path}/Dynamic_PPIN.txt", header=None)

    def read(engine):
        genes = pd.read_csv(f"{path}/Node_Features.txt", header=None, index_col=0, engine=engine)
        return edges[engine].run(), genes.iloc[:, 1:].stack()

    return {e: Work(partial(read, e), lambda found: summary.of_stream(*found[0])) for e in edges}


def daily(path, shown):
    """Read, sort, number the vertices and pairs, bin by day, and count for each day's snapshot."""

    def read(csv):
        table = csv(path)
        if not pd.api.types.is_integer_dtype(table.time):
            table["time"] = pd.to_datetime(table.time).dt.as_unit("s").astype("int64")
        table = table.sort_values("time", kind="stable")
        senders, receivers, vertices = _numbered(table.source, table.target)
        day = (table.time.to_numpy() - table.time.iloc[0]) // 86400
        codes = np.minimum(senders, receivers) * vertices + np.maximum(senders, receivers)
        pair, pairs = pd.factorize(codes)
        ones, ends = np.ones(len(day), "float32"), np.stack(np.divmod(pairs, vertices))
        weights = scipy.sparse.csr_array((ones, (day, pair)))
        activity = scipy.sparse.csr_array(
            (np.tile(ones, 2), (np.tile(day, 2), np.append(senders, receivers)))
        )
        return ends.ravel(), ends[::-1].ravel(), vertices, weights, activity

    def answer(found):
        weights = np.sort(found[3][[shown]].toarray()[0]).repeat(2)
        return summary.of_edges(*found[:3]) | dict(weights=weights)

    return _engines(read, answer)


def snapshot_json(path, lags=7):
    def read():
        stored = json.loads(Path(path).read_bytes())
        level, mapping = np.log1p(stored["y"]), stored["edge_mapping"]
        listed, vertices = [np.array(rows) for rows in mapping["edge_index"].values()], len(level.T)
        edge, codes = pd.factorize(np.concatenate(listed) @ [vertices, 1])
        phi, day = np.zeros((len(level), len(codes))), np.arange(len(level))
        day = day.repeat([len(rows) for rows in listed])
        phi[day, edge] = np.concatenate(list(mapping["edge_weight"].values()))
        x = np.lib.stride_tricks.sliding_window_view(level[:-1], lags, axis=0).copy()
        return *np.divmod(codes, vertices), vertices, phi[lags - 1 : -1], x

    return Work(read, lambda f: summary.of_edges(*f[:3]) | dict(weights=np.sort(f[3][0])))
