"""Where to draw a graph's vertices."""

from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.spatial.distance

from .._errors import InputError
from ..graphs import Topology

_MOST_VERTICES = 2000  # the stress takes memory and time in their square


def layout(topology: Topology, given: Any) -> np.ndarray:
    """The given positions, or ones whose distances follow those on the candidate edges."""
    size = topology.vertices
    if given is not None:
        places = np.asarray(given, float)
        if places.shape != (size, 2) or not np.isfinite(places).all():
            raise InputError(f"positions must be finite, of shape {(size, 2)}; got {places.shape}.")
        return places
    if size > _MOST_VERTICES:
        raise InputError(f"Give positions: {size} vertices are more than {_MOST_VERTICES}.")
    ends = np.asarray(topology.senders), np.asarray(topology.receivers)
    links = scipy.sparse.csr_array((np.ones(topology.edges), ends), (size, size))
    hops = scipy.sparse.csgraph.shortest_path(links, directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].mean() + 1  # keeps separate parts in view
    # Stress majorisation, with near pairs weighing most.
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / size)
    places = np.random.default_rng(0).normal(size=(size, 2))
    for _ in range(150):
        pulls = weights * hops / np.maximum(scipy.spatial.distance.cdist(places, places), 1e-9)
        places = inverse @ (pulls.sum(1)[:, None] * places - pulls @ places)
    return places
