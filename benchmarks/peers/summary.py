"""What two readers must agree on, however each numbers the vertices and orders the edges."""

import numpy as np


def of_edges(senders, receivers, vertices):
    senders, receivers = np.asarray(senders, "int64"), np.asarray(receivers, "int64")
    low, high = np.minimum(senders, receivers), np.maximum(senders, receivers)
    pairs = np.unique((low * vertices + high)[low != high])
    degrees = np.sort(np.bincount(receivers, minlength=vertices))
    return dict(vertices=vertices, edges=len(pairs), degrees=degrees)


def of_graphs(graphs):
    """Each graph is (senders, receivers, vertices, x, y), and x or y may be None."""
    senders, receivers, sizes, x, y = zip(*graphs, strict=True)
    starts = np.cumsum([0, *sizes])
    ends = ([a + b for a, b in zip(end, starts, strict=False)] for end in (senders, receivers))
    found = of_edges(*map(np.concatenate, ends), starts[-1])
    if x[0] is not None:
        found["x"] = sum(np.ravel(part.astype(float).sum(0)) for part in x)
    if y[0] is not None:
        found["y"] = np.concatenate(y)
    return found


def of_stream(senders, receivers, times, vertices):
    edges = np.asarray(receivers) >= 0
    times = np.asarray(times, float)[edges]
    return of_edges(senders[edges], receivers[edges], vertices) | dict(times=times - times[0])
