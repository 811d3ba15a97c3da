"""Neighbour sampling with fixed shapes: each target gets a tree of copies of its neighbourhood.

A vertex with no more neighbours than the fanout keeps them all. Otherwise a sample stands in for
them, scaled to the vertex's true degree. A leaf gets its degree from an edge to itself. So the
forest is an ordinary graph, and with a large enough fanout its roots' outputs are exact.
"""

from functools import lru_cache
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._arrays import divide
from ._blocks import Blocks
from ._sparse import SparseMatrix
from ._targets import Pairs
from ._topology import Topology


class Trees(NamedTuple):
    """For each target, the vertices and edges that it copies (-1 for none), and the weights."""

    vertices: Int[Array, "targets vertices"]
    edges: Int[Array, "targets edges"]
    phi: Float[Array, "targets edges"]


class Neighbours(eqx.Module):
    """Each vertex's incoming edges of positive weight, in each graph of a stack."""

    topology: Topology
    weights: Float[Array, "graphs entries"]
    degrees: Float[Array, "graphs vertices"]
    starts: Int[Array, "graphs vertices+1"]
    entries: Int[Array, " active"]

    def __init__(self, topology: Topology, weights: Float[Array, "graphs edges"]) -> None:
        pattern, self.topology = topology.pattern, topology
        self.weights = jnp.pad(weights, ((0, 0), (0, topology.vertices)))
        ones = jnp.ones((topology.vertices, 1), weights.dtype)
        self.degrees = (SparseMatrix(self.weights, pattern) @ ones)[..., 0]
        active = self.weights[:, pattern.by_row.order] > 0
        before = jnp.pad(jnp.cumsum(active, dtype="int32"), (1, 0))
        firsts = active.shape[1] * jnp.arange(len(active))
        self.starts = before[firsts[:, None] + pattern.by_row.starts[None]]
        places = jnp.where(active.ravel(), before[:-1], active.size)
        order = jnp.tile(pattern.by_row.order, len(active))
        self.entries = jnp.zeros_like(order).at[places].set(order, mode="drop")

    def sample(
        self,
        graphs: Int[Array, " targets"],
        targets: Int[Array, " targets"],
        fanout: tuple[int, ...],
        key: PRNGKeyArray,
    ) -> Trees:
        """A tree for each target, in its own graph of the stack, laid out as `forest` expects."""
        pairs, graph = self.topology.targets, jnp.minimum(graphs, len(self.weights) - 1)[:, None]
        level = roots(self.topology, targets)
        real = jnp.ones(level.shape, bool)
        vertices, edges, phi = [level], [level[:, :0]], [self.weights[graph, level[:, :0]]]
        for hop, width in enumerate(fanout):
            first = self.starts[graph, level]
            found = jnp.where(real, self.starts[graph, level + 1] - first, 0)[..., None]
            # Evenly spaced from a random start: no neighbour comes twice, and all are as likely.
            slots = jnp.arange(width, dtype="int32")[None, None]
            start = jax.random.randint(jax.random.fold_in(key, hop), found.shape, 0, found, "int32")
            rank = jnp.where(found > width, (slots * found + start) // width, slots)
            edge = self.entries.at[first[..., None] + rank].get(mode="clip")
            weight = jnp.where(slots < found, self.weights[graph[..., None], edge], 0)
            weight *= divide(self.degrees[graph, level], weight.sum(-1))[..., None]
            child = jnp.where(slots < found, self.topology.pattern.columns[edge], level[..., None])
            level, real, edge, weight = (
                a.reshape(len(targets), -1) for a in (child, slots < found, edge, weight)
            )
            vertices.append(level)
            edges.append(jnp.where(real, edge, -1))
            phi.append(weight)
        if fanout:
            edges.append(jnp.full_like(level, -1))
            phi.append(jnp.where(real, self.degrees[graph, level], 0))
        if isinstance(pairs, Pairs):
            edges.append(pairs.edge[targets, None])
            phi.append(self.weights[graph, edges[-1]])  # -1 reads a self-loop, which weighs 0
        return Trees(*(jnp.concatenate(parts, 1) for parts in (vertices, edges, phi)))


def roots(topology: Topology, targets: Int[Array, " targets"]) -> Int[Array, "targets ends"]:
    """A vertex itself, or the two ends of a pair."""
    if isinstance(pairs := topology.targets, Pairs):
        return jnp.stack([pairs.senders[targets], pairs.receivers[targets]], 1)
    return targets[:, None].astype("int32")


def tree_size(fanout: tuple[int, ...], level: str) -> int:
    return int(_levels(fanout, level).sum())


@lru_cache(8)
def forest(
    targets: int, fanout: tuple[int, ...], level: str, depth: int | None
) -> tuple[Topology, Blocks | None]:
    """The topology of that many trees, and what a model of this `depth` reads of it.

    A pair's own edge must carry no message, so it is kept on a last, spare vertex.
    """
    sizes = _levels(fanout, level)
    starts, size, paired = np.cumsum(sizes) - sizes, sizes.sum(), level == "edge"
    parents = [start + np.arange(n).repeat(k) for start, n, k in zip(starts, sizes, fanout)]  # noqa: B905
    leaves = np.arange(starts[-1] if fanout else size, size)
    offsets, vertices = size * np.arange(targets)[:, None], targets * size + paired
    spare = np.full((targets, int(paired)), vertices - 1)
    senders, receivers = (
        np.hstack([offsets + np.concatenate([*ends, leaves]), spare])
        for ends in ([np.arange(sizes[0], size)], parents)
    )
    with jax.ensure_compile_time_eval():
        own = (np.arange(targets) + 1) * senders.shape[1] - 1
        pairs = Pairs(offsets[:, 0], offsets[:, 0] + 1, own, vertices) if paired else None
        topology = Topology(senders.ravel(), receivers.ravel(), vertices, pairs)
        if not fanout or depth is None:
            return topology, None
        is_root = np.isin(np.arange(vertices), offsets + np.arange(sizes[0]))
        return topology, Blocks(topology, is_root, depth)


def _levels(fanout: tuple[int, ...], level: str) -> np.ndarray:
    return np.cumprod([2 if level == "edge" else 1, *fanout])
