"""The distinct pairs among a graph's edges, on the host or under `jit`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from .._arrays import traced
from .._sorting import changes, grouped, pair_codes, sort_order
from ..graphs import Topology

_HOST_SORT = 2**17  # from this many pairs on, NumPy's quicker sort is worth a call to the host


def sort_pairs(low: Any, high: Any) -> tuple[Int[Any, " pairs"], Bool[Any, " pairs"]]:
    """The order that sorts pairs, and whether each one in that order is the first of its kind."""
    if not traced((low, high)):
        found = _host_order(low, high)
        return found, changes(low[found], high[found])
    places = jnp.arange(len(low), dtype="int32")

    def on_device() -> tuple[Array, ...]:
        return tuple(jax.lax.sort((low, high, places), num_keys=2))

    def on_host() -> tuple[Array, ...]:
        shape = jax.ShapeDtypeStruct(places.shape, places.dtype)
        found = jax.pure_callback(_host_order, shape, low, high, vmap_method="sequential")
        return low[found], high[found], found

    if len(low) < _HOST_SORT:
        low, high, order = on_device()
    else:
        low, high, order = jax.lax.platform_dependent(cpu=on_host, default=on_device)
    repeated = (low[1:] == low[:-1]) & (high[1:] == high[:-1])
    return order, jnp.ones(len(low), bool).at[1:].set(~repeated)


def _host_order(low: Any, high: Any) -> np.ndarray:
    low, high = np.asarray(low), np.asarray(high)
    return sort_order(pair_codes(low, high, high.max(initial=0) + 1, True)).astype(np.int32)


def host_pairs(topology: Topology, directed: bool = False) -> tuple[Any, Any, Any]:
    """The two ends of each distinct pair, and the pair of each candidate edge, in NumPy."""
    edges: Any = jax.device_get(topology)
    codes, _, pair = grouped(pair_codes(edges.senders, edges.receivers, edges.vertices, directed))
    return *np.divmod(codes, edges.vertices), pair


def pair_numbers(topology: Topology) -> Int[Any, " edges"]:
    """Number the undirected pairs from 0, so that both directions of an edge can share a draw."""
    if not traced(topology):  # NumPy sorts many times faster than XLA does on a CPU
        return host_pairs(topology)[2]
    ends = topology.senders, topology.receivers
    order, first = sort_pairs(jnp.minimum(*ends), jnp.maximum(*ends))
    return jnp.zeros_like(order).at[order].set(jnp.cumsum(first, dtype="int32") - 1)
