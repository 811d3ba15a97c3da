"""How the readers build a graph: alone, or as one of a list."""

from typing import Any

import jraph
import numpy as np

from .._errors import InputError, flag
from .._sorting import changes, pair_codes, sort_order
from ..graphs import check_arrays, graph


def static_graph(
    vertices: int,
    ends: Any,
    x: Any = None,
    y: Any = None,
    *,
    directed: bool = False,
    phi: Any = None,
    edge_x: Any = None,
    **masks: Any,
) -> jraph.GraphsTuple:
    """The graph of `ends`, (senders, receivers), without loops or repeats.

    The weights of repeated edges add up. Unless `directed`, a pair takes the heavier of its two
    directions. Without `x`, the features are log(1 + degree) and its mean over the neighbours.
    """
    y = np.full(vertices, -1) if y is None else y
    given = dict(x=np.ones((vertices, 1)), y=y, phi=phi, edge_x=edge_x)
    arrays = check_arrays(ends[0], ends[1], given)
    senders, receivers = arrays["senders"], arrays["receivers"]
    # The two directions of an undirected pair sort side by side.
    codes = 2 * pair_codes(senders, receivers, vertices, flag("directed", directed))
    codes += senders > receivers
    rows = np.flatnonzero(senders != receivers)
    rows = rows[sort_order(codes[rows])]
    new = changes(codes[rows])
    weights = np.bincount(new.cumsum() - 1, arrays["phi"][rows] if phi is not None else new)
    rows = rows[new]
    senders, receivers = senders[rows], receivers[rows]
    if not directed:
        kept, heavier = changes(codes[rows] // 2), np.arange(len(rows))
        heavier[:-1] += ~kept[1:] & (weights[1:] > weights[:-1])
        ends = senders[kept], receivers[kept]
        senders, receivers = np.concatenate(ends), np.concatenate(ends[::-1])
        order = sort_order(pair_codes(senders, receivers, vertices, directed=True))
        heavier = np.tile(heavier[kept], 2)[order]
        senders, receivers = senders[order], receivers[order]
        rows, weights = rows[heavier], weights[heavier]
    if x is None:
        degree = np.bincount(receivers, None, vertices)
        around = np.bincount(receivers, np.log1p(degree)[senders], vertices)
        x = np.stack([np.log1p(degree), around / np.maximum(degree, 1)], axis=1)
    return graph(x, senders, receivers, y, phi=weights, edge_x=arrays["edge_x"][rows], **masks)


def labelled_graph(
    x: Any,
    senders: Any,
    receivers: Any,
    y: Any,
    *,
    phi: Any = None,
    edge_x: Any = None,
    **about: Any,
) -> jraph.GraphsTuple:
    """One of a list of graphs. Its label `y` is an integer class, or one or more floats.

    What else is known `about` it joins `y` in its `globals`: `train`, `validation` and `test`, or a
    time or a domain under any name. The rest is as in `gcl_dyn.graph`.
    """
    label = np.asarray(y)
    if label.dtype.kind not in "iubf" or label.ndim > (label.dtype.kind == "f"):
        raise InputError(f"y must be one integer class, or one or more floats; got {y!r}.")
    about["y"] = label.ravel() if label.dtype.kind == "f" else label
    built = graph(x, senders, receivers, phi=phi, edge_x=edge_x)
    return built._replace(globals={name: np.asarray(value)[None] for name, value in about.items()})
