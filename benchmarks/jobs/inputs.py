"""Seeded inputs for learning. Each function writes a file, and returns the settings to read it."""

import numpy as np
import pandas as pd
import scipy.sparse

import gcl_dyn as gcl


def leaning(rng, owners, size, classes, share=0.6):
    """A random number below `size` for each owner, which leans towards the owner's class."""
    anything = rng.integers(size - classes, size=len(owners))
    kindred = anything - anything % classes + owners % classes
    return np.where(rng.random(len(owners)) < share, kindred, anything)


def pairs(rng, vertices, count, classes, hubs=1):
    """Distinct undirected pairs. With `hubs` above 1, low numbers get most of the edges."""
    first = (vertices * rng.random(2 * count) ** hubs).astype(int)
    low, high = np.sort([first, leaning(rng, first, vertices, classes)], axis=0)
    codes = rng.permutation(np.unique((low * vertices + high)[low != high]))[:count]
    return np.stack(np.divmod(codes, vertices))


def both_ways(ends):
    return dict(senders=ends.ravel(), receivers=ends[::-1].ravel())


def signal(rng, y, features, strength=0.3):
    """Dense features that tell a little of the class."""
    means = strength * rng.standard_normal((y.max() + 1, features), np.float32)
    return means[y] + rng.standard_normal((len(y), features), np.float32)


def words(vertices=2708, edges=5278, features=1433, classes=7, each=18):
    """A graph of Cora's sizes and split, whose edges and words lean towards a vertex's class."""
    rng, ids = np.random.default_rng(0), np.arange(vertices)
    owners = ids.repeat(each)
    counts = np.ones(len(owners), "float32"), (owners, leaning(rng, owners, features, classes))
    x = scipy.sparse.csr_array(counts, (vertices, features)).sign()
    masks = dict(train=ids < 20 * classes, test=ids >= vertices - min(1000, vertices // 2))
    return dict(x=x, y=ids % classes, **both_ways(pairs(rng, vertices, edges, classes)), **masks)


def cora(folder, data):
    if data is None:
        arrays = words()
    else:
        graph = gcl.datasets.read(data / "planetoid_cora")
        arrays = {name: graph.nodes[name] for name in ("x", "y", "train", "test")}
        arrays |= dict(senders=graph.senders, receivers=graph.receivers)
    return _snapshots(folder, t=[0], **arrays | dict(x=arrays["x"].toarray()))


def dense(folder, data, vertices, degree=20, features=64, classes=8, snapshots=1, train=1, hubs=2):
    """Dense features and hubs. From one snapshot to the next, features and edge weights drift."""
    rng, y = np.random.default_rng(0), np.arange(vertices) % classes
    ends = pairs(rng, vertices, vertices * degree // 2, classes, hubs)
    arrays = dict(x=signal(rng, y, features), y=y, **both_ways(ends))
    if train < 1:
        # Each class gets a label, since our cross-entropy ranges only over those seen.
        chosen = (rng.random(vertices) < train) | (np.arange(vertices) < classes)
        arrays |= dict(train=chosen, test=~chosen)
    if snapshots > 1:
        # The first snapshots are the same however many follow, and the pace of change is steady.
        angles = np.arange(snapshots, dtype="float32")[:, None]
        turned, phases = signal(rng, y, features), np.tile(rng.uniform(0, 7, ends.shape[1]), 2)
        x = np.cos(angles / 4)[..., None] * arrays["x"] + np.sin(angles / 4)[..., None] * turned
        arrays |= dict(x=x, phi=(1 + np.sin(angles + phases) / 2).astype("float32"))
    return _snapshots(folder, t=np.arange(snapshots), **arrays)


def tasks(folder, data, vertices, degree=20, features=64, classes=8):
    """One graph with dense features, learned two classes at a time."""
    rng, y = np.random.default_rng(0), np.arange(vertices) % classes
    edges = both_ways(pairs(rng, vertices, vertices * degree // 2, classes, 2))
    arrays = dict(x=scipy.sparse.csr_array(signal(rng, y, features)), y=y, **edges)
    return {"process.kind": "class-incremental", "process.path": write_npz(folder, **arrays)}


def proteins(folder, data, graphs, classes=6):
    """A set of graphs of the sizes of ENZYMES, as one task."""
    settings = {"kind": "class-incremental", "classes_per_task": classes, "split": [0.8, 0.1, 0.1]}
    settings["path"] = write_tu(folder, graphs, classes)
    return {f"process.{name}": value for name, value in settings.items()}


def events(folder, data, events, windows=10):
    path = write_events(folder, events, max(events // 20, 50), days=windows)
    return {"process.kind": "links", "process.path": path, "process.window": 86400}


def ratings(folder, data, **shape):
    """Events with a signed number each, to be predicted."""
    settings = events(folder, data, **shape)
    table = pd.read_csv(settings["process.path"])
    table.assign(mood=table.time % 7 - 3).to_csv(settings["process.path"], index=False)
    return settings | {"process.read.edge_features": ["mood"]}


def write_npz(folder, x, y, senders, receivers, **_):
    """The layout of Coauthor Physics."""
    adjacency = scipy.sparse.csr_array((np.ones(len(senders)), (senders, receivers)), 2 * [len(y)])
    parts = {
        f"{prefix}_{name}": getattr(matrix, name)
        for prefix, matrix in dict(adj=adjacency, attr=x).items()
        for name in ("data", "indices", "indptr", "shape")
    }
    np.savez(folder / "graph.npz", labels=y, **parts)
    return str(folder / "graph.npz")


def write_tu(folder, graphs, classes=6, features=21):
    """Chains with short cuts, of 33 vertices and 62 edges on average."""
    rng, folder = np.random.default_rng(0), folder / "SET"
    sizes, y = 4 + rng.negative_binomial(4, 4 / 33, graphs), np.arange(graphs) % classes
    owner = np.repeat(np.arange(graphs), sizes)
    ids = np.arange(len(owner))
    ends = np.stack([np.tile(ids, 2), np.append(ids + 1, ids + rng.integers(2, 5, len(ids)))])
    ends = ends[:, ends[1] < np.cumsum(sizes)[owner[ends[0]]]]
    edges = np.unique(np.column_stack([*both_ways(ends).values()]), axis=0)
    x = signal(rng, y[owner], features, 0.1).round(4)
    files = dict(A=edges + 1, graph_indicator=owner + 1, graph_labels=y + 1, node_attributes=x)
    folder.mkdir()
    for name, array in files.items():
        pd.DataFrame(array).to_csv(folder / f"SET_{name}.txt", header=False, index=False)
    return str(folder)


def write_events(folder, events, vertices, days=100, text=False):
    """Unsorted events, in which a pair meets five times on average; as `text`, names and dates."""
    rng, path = np.random.default_rng(0), folder / "events.csv"
    ends = pairs(rng, vertices, events // 5, 1)
    source, target = ends[:, rng.integers(ends.shape[1], size=events)]
    time = 86400 * 19_000 + np.append(0, rng.integers(days * 86400, size=events - 1))
    if text:
        names = np.array([f"user{i}" for i in range(vertices)], object)
        source, target = names[source], names[target]
        time = np.datetime_as_string(time.astype("datetime64[s]"))
    pd.DataFrame(dict(source=source, target=target, time=time)).to_csv(path, index=False)
    return str(path)


def _snapshots(folder, **arrays):
    np.savez(folder / "snapshots.npz", **arrays)
    return {"process.kind": "snapshots", "process.path": str(folder / "snapshots.npz")}
