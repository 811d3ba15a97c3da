"""Transforms that replace the edges. They read the graph on the host, piece by piece."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from ..._arrays import Scalar, checked_key, host_generator, traced
from ..._errors import InputError, number
from ..._sorting import distinct, grouped, pair_codes, sort_order
from ...graphs import EDGE_FIELDS, Frame, Topology
from .._base import AbstractProcess, Index, Outline
from .._checks import require_room, vertex_process
from .._frames import frame_at
from .._wrappers._base import derived


class _Rewired(AbstractProcess):
    """A process on new edges. Each belongs to one stage: a piece, or all time if edges never vary.

    An edge takes its weight and features from the old edge `source`; without that it weighs 1.
    """

    process: AbstractProcess
    topology: Topology
    outline: Outline = eqx.field(static=True)
    stage: Int[Array, " edges"]
    source: Int[Array, " edges"] | None

    def __init__(self, process: AbstractProcess, edges: np.ndarray, source: Any = None) -> None:
        senders, receivers, stage = edges.astype(np.int32)
        self.process = process
        self.topology = Topology(senders, receivers, process.topology.vertices)
        self.stage, self.source = jax.device_put((stage, source))
        if _stages(process) == 1:
            self.outline = derived(process)
        else:
            self.outline = derived(process, moves=("phi",), continuous=False)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        frame = self.process.frame(piece, t)
        on = (self.stage == (piece if _stages(self.process) > 1 else 0)).astype(frame.phi.dtype)
        if self.source is None:
            return frame.replace(phi=on, edge_x=jnp.zeros((len(on), 0), on.dtype))
        return frame.replace(phi=on * frame.phi[self.source], edge_x=frame.edge_x[self.source])

    def training_vertices(self) -> Bool[np.ndarray, " vertices"] | None:
        return self.process.training_vertices()


class EdgeSwitching(eqx.Module):
    """Randomises who links to whom, and keeps every vertex's number of neighbours.

    A switch turns the edges a-b and c-d into a-d and c-b, unless that makes a loop or a repeat.
    There are `switches` attempts for each edge; 5 or more mix a graph well. Weights, features and
    directions travel with their edges. If edges or vertices vary, each piece is switched on its
    own, and only among edges that come and go together. After Ying and Wu (2008).
    """

    switches: float = eqx.field(static=True)

    def __init__(self, switches: float = 1.0) -> None:
        self.switches = number("switches", switches, 0, 1000)

    def wrap(self, process: AbstractProcess, *, key: PRNGKeyArray) -> AbstractProcess:
        rng, (senders, receivers) = _on_host(self, process, key)
        vertices, edges, sources, total = process.topology.vertices, [], [], 0
        for stage in range(_stages(process)):
            weighted, there = _support(process, stage)
            live = np.flatnonzero(weighted & there[senders] & there[receivers])
            require_room(vertices, total := total + len(live), 0)
            ends = np.stack([senders[live], receivers[live]])
            ends = _switched(rng, ends, weighted[live], there, self.switches)
            edges.append(np.vstack([ends, np.full(len(live), stage)]))
            sources.append(live.astype(np.int32))
        return _Rewired(process, np.hstack(edges), np.concatenate(sources))


class RandomisedResponse(eqx.Module):
    """Flips each pair of present vertices, edge or not, with probability `1 / (1 + exp(epsilon))`.

    A pair is an edge if a weight between the two is above `threshold` at the start of a piece.
    The release is undirected, with weights of 1 and no edge features. If edges or vertices vary
    there is a new release for each piece, and their privacy budgets add up. Sparse graphs turn
    dense unless `epsilon` is near `log(vertices)`.

    This is for studying what the noise costs. The result holds the original process, and the key
    is not a secret of cryptographic strength.
    """

    epsilon: float = eqx.field(static=True)
    threshold: float = eqx.field(static=True)

    def __init__(self, epsilon: float = 5.0, threshold: float = 0.0) -> None:
        self.epsilon = number("epsilon", epsilon, 0, 700)
        self.threshold = number("threshold", threshold)

    def wrap(self, process: AbstractProcess, *, key: PRNGKeyArray) -> AbstractProcess:
        rng, ends = _on_host(self, process, key)
        (low, high), chance = np.sort(ends, axis=0), 1 / (1 + math.exp(self.epsilon))
        stages, capacity = [], 0
        for stage in range(_stages(process)):
            there = _support(process, stage)[1] > 0
            linked = np.asarray(frame_at(process, stage, process.breakpoints[stage]).phi)
            linked = (linked > self.threshold) & there[low] & there[high] & (low != high)
            rank, members = np.cumsum(there) - 1, np.flatnonzero(there)
            true = distinct(_triangle(rank[high[linked]]) + rank[low[linked]])
            stages.append((members, true))
            # Room for eight deviations above the mean, so that shapes do not depend on the key.
            pairs = _triangle(len(members))
            capacity += min(
                pairs, len(true) + int(chance * pairs + 8 * (chance * pairs) ** 0.5 + 16)
            )
        require_room(process.topology.vertices, 2 * capacity, 0)

        released = []
        for stage, (members, true) in enumerate(stages):
            pairs = _triangle(len(members))
            flips = rng.choice(pairs, rng.binomial(pairs, chance), replace=False, shuffle=False)
            codes = np.setxor1d(true, flips, assume_unique=True)
            second = np.searchsorted(_triangle(np.arange(len(members))), codes, side="right") - 1
            first = members[codes - _triangle(second)]
            released.append(np.stack([first, members[second], np.full(len(codes), stage)]))
        edges = np.hstack(released)
        padding = np.tile([[0], [0], [-1]], max(capacity - edges.shape[1], 0))
        return _Rewired(process, np.hstack([edges, edges[[1, 0, 2]], padding, padding]))


def _triangle(n: Any) -> Any:
    """How many pairs n things have; the pair i < j is number `_triangle(j) + i`."""
    return n * (n - 1) // 2


def _stages(process: AbstractProcess) -> int:
    return process.pieces if {*EDGE_FIELDS, "present"} & {*process.outline.varying} else 1


def _on_host(
    transform: eqx.Module, process: AbstractProcess, key: PRNGKeyArray
) -> tuple[np.random.Generator, np.ndarray]:
    name = type(transform).__name__
    if traced((vertex_process(process), checked_key(key))):
        raise InputError(
            f"{name} reads the graph on the host, so it cannot run under jit or vmap. "
            "Wrap each process in a Python loop."
        )
    topology = jax.device_get(process.topology)
    return host_generator(key, name), np.array([topology.senders, topology.receivers], np.int64)


def _support(process: AbstractProcess, piece: int) -> tuple[np.ndarray, np.ndarray]:
    """For each edge and each vertex, three bits: is it there at a piece's start, middle and end."""
    times = np.linspace(process.breakpoints[piece], process.breakpoints[piece + 1], 3)
    frames = [frame_at(process, piece, t) for t in times]
    weighted, there = (
        np.packbits([np.asarray(getattr(frame, name)) > 0 for frame in frames], 0, "little")[0]
        for name in ("phi", "present")
    )
    return weighted, there


def _switched(
    rng: np.random.Generator,
    ends: Int[np.ndarray, "2 edges"],
    weighted: np.ndarray,
    there: np.ndarray,
    switches: float,
) -> Int[np.ndarray, "2 edges"]:
    """New ends for directed edges. All the edges between two vertices move as one pair."""
    size, side = len(there), (ends[0] > ends[1]).astype(int)
    codes, _, pair = grouped(pair_codes(ends[0], ends[1], size))
    pairs = np.stack(np.divmod(codes, size))
    # Two ends can trade places if their vertices, and the edges they send, are there together.
    kind = there[pairs].astype(int) << 3
    np.bitwise_or.at(kind, (side, pair), weighted)
    group, movable = kind.min(0) << 6 | kind.max(0), np.flatnonzero(pairs[0] != pairs[1])

    attempts = round(switches * len(movable)) if len(movable) > 1 else 0
    while attempts > 0:  # a round tries disjoint switches together
        order = rng.permutation(movable)
        order = order[sort_order(group[order])]
        order = np.roll(order, rng.integers(2))[: len(order) // 2 * 2].reshape(-1, 2)
        both = rng.permutation(order)[:attempts].T
        attempts -= both.shape[1]
        alike = kind[0, both] == kind[1, both]
        moving = np.where(alike, rng.integers(2, size=both.shape), kind[0, both] < kind[1, both])
        staying, incoming = pairs[1 - moving, both], pairs[moving, both][::-1]
        new = pair_codes(staying, incoming, size)
        same = grouped(np.append(new, codes)).group
        unused = np.bincount(same)[same[: new.size]].reshape(new.shape) == 1
        valid = (unused & (staying != incoming)).all(0) & (group[both[0]] == group[both[1]])
        pairs[moving[:, valid], both[:, valid]] = incoming[:, valid]
        codes[both[:, valid]] = new[:, valid]
    return np.stack([pairs[side, pair], pairs[1 - side, pair]])
