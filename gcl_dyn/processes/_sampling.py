"""Random draws that several processes make."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from .._arrays import stream, traced
from .._errors import InputError, number, require_memory
from ..graphs import Frame, Topology

_HOST_SORT = 2**17  # from this many pairs on, NumPy's quicker sort is worth a call to the host


def require_room(vertices: int, edges: float, width: int, extra: float = 0) -> None:
    """Refuse a graph with `width` numbers for each vertex that memory or 32-bit indices can't hold.

    The bytes for each directed edge and each number cover what sampling holds for a moment.
    """
    what = f"A graph of {vertices:,} vertices and {int(edges):,} directed candidate edges"
    itemsize = jnp.result_type(float).itemsize
    require_memory(
        (64 + 4 * itemsize) * (edges + vertices) + 3 * itemsize * width * vertices + extra, what
    )
    if edges + vertices >= 2**31:
        raise InputError(f"{what} is past the limit of {2**31 - 1:,} for the two together.")


def training_count(vertices: int, train: float) -> int:
    return max(1, round(vertices * number("train", train, 0, 1, positive=True)))


def training_mask(key: PRNGKeyArray, vertices: int, training: int) -> Float[Array, " vertices"]:
    order = jnp.argsort(jax.random.uniform(stream(key, "split"), (vertices,)))
    return jnp.zeros(vertices).at[order[:training]].set(1)


def synthetic_frame(x: Array, y: Array, phi: Array, present: Array, train: Array) -> Frame:
    """A frame without edge features, in which the vertices that do not train are for testing."""
    edge_x = jnp.zeros((len(phi), 0), phi.dtype)
    return Frame(x, y, phi, edge_x, present, train, jnp.zeros_like(train), 1 - train)


def both_ways(first: Array, second: Array) -> tuple[Array, Array]:
    return jnp.concatenate([first, second]), jnp.concatenate([second, first])


def sort_pairs(low: Array, high: Array) -> tuple[Int[Array, " pairs"], Bool[Array, " pairs"]]:
    """The order that sorts pairs, and whether each one in that order is the first of its kind."""
    order = jnp.arange(len(low), dtype="int32")

    def on_device() -> tuple[Array, ...]:
        return tuple(jax.lax.sort((low, high, order), num_keys=2))

    def on_host() -> tuple[Array, ...]:
        shape = jax.ShapeDtypeStruct(order.shape, order.dtype)
        found = jax.pure_callback(_host_order, shape, low, high, vmap_method="sequential")
        return low[found], high[found], found

    if len(low) < _HOST_SORT:
        low, high, order = on_device()
    else:
        low, high, order = jax.lax.platform_dependent(cpu=on_host, default=on_device)
    repeated = (low[1:] == low[:-1]) & (high[1:] == high[:-1])
    return order, jnp.ones(len(low), bool).at[1:].set(~repeated)


def _host_order(low: Any, high: Any) -> np.ndarray:
    codes = np.asarray(low).astype(np.int64) << 32 | np.asarray(high)
    return np.argsort(codes, kind="stable").astype(np.int32)


def host_pairs(topology: Topology, directed: bool = False) -> tuple[Any, Any, Any]:
    """The two ends of each distinct pair, and the pair of each candidate edge, in NumPy."""
    topology = jax.device_get(topology)
    ends = np.array([topology.senders, topology.receivers], np.int64)
    first, second = ends if directed else (ends.min(0), ends.max(0))
    codes, pair = np.unique(first * topology.vertices + second, return_inverse=True)
    return codes // topology.vertices, codes % topology.vertices, pair


def pair_numbers(topology: Topology) -> Int[Array, " edges"]:
    """Number the undirected pairs from 0, so that both directions of an edge can share a draw."""
    if not traced(topology):  # NumPy sorts many times faster than XLA does on a CPU
        return jax.device_put(host_pairs(topology)[2].astype(np.int32))
    ends = topology.senders, topology.receivers
    order, first = sort_pairs(jnp.minimum(*ends), jnp.maximum(*ends))
    return jnp.zeros_like(order).at[order].set(jnp.cumsum(first, dtype="int32") - 1)
