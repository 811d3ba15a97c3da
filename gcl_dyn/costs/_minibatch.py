"""Drawing minibatches: estimates of J from a few targets, chosen by their weight in it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from .._arrays import divide, stream
from ..graphs import Graphs, Neighbours, Runs, SparseMatrix, pack
from ..models import Model
from ._batch import Batch, Group
from ._excerpt import forest_group, packed_group
from ._lottery import Lottery
from ._samples import STORED, Excerpt


def minibatches(
    batch: Batch, model: Model, size: int, fanout: tuple[int, ...] | None, key: PRNGKeyArray
) -> Callable[[PRNGKeyArray], Batch]:
    """Prepare a function that draws them.

    Whole graphs, and with a `fanout` other targets too, are cut out, `size` from each group, so a
    pass costs what the minibatch holds. Otherwise full passes weigh `size` targets in all.
    """
    level = batch.groups[0].samples.layout.topology.level
    if level != "graph" and fanout is None:
        importance = [group.importance(model) for group in batch.groups]
        return partial(_weighted, batch, importance, Lottery(jnp.concatenate(importance)), size)
    # A memory of vertices or edges is cut out already.
    sources = [
        group
        if level != "graph" and isinstance(group.samples.path, Excerpt)
        else _Source(group, stream(key, f"graphs {i}"))
        for i, group in enumerate(batch.groups)
    ]

    def draw(key: PRNGKeyArray) -> Batch:
        groups = (
            source if isinstance(source, Group) else source.draw(model, size, fanout, part)
            for source, part in zip(sources, jax.random.split(key, len(sources)), strict=True)
        )
        return replace(batch, groups=tuple(groups))

    return draw


def _weighted(
    batch: Batch, importance: list[Array], lottery: Lottery, size: int, key: PRNGKeyArray
) -> Batch:
    items, weights = lottery.draw(size, key)
    drawn = jnp.zeros_like(lottery.worth).at[items].add(weights)
    parts = jnp.split(drawn, list(accumulate(map(len, importance)))[:-1])
    triples = zip(batch.groups, parts, importance, strict=True)
    return replace(batch, groups=tuple(g.emphasised(divide(p, i)) for g, p, i in triples))


class _Source(eqx.Module):
    """A group's graphs, ready to have targets cut out of them."""

    group: Group
    fields: dict[str, Array]
    lottery: Lottery
    neighbours: Neighbours | None

    def __init__(self, group: Group, key: PRNGKeyArray) -> None:
        samples, weights = group.samples, group.weights
        topology, pieces, times = samples.layout.topology, samples.pieces, samples.times
        shapes = eqx.filter_eval_shape(samples.fields, pieces, times).values()
        each = sum(field.size // len(times) for field in shapes if field.shape[0] > 1)
        if (fitting := max(STORED // (each + 3 * topology.edges + 1), 1)) < len(times):
            # A past too long to hold is itself sampled, once for all the draws.
            chosen, weights = Lottery(weights).draw(fitting, key)
            pieces, times = pieces[chosen], times[chosen]
        self.group, self.fields = group, samples.fields(pieces, times)
        phi, present, train = (self.fields[name] for name in ("phi", "present", "train"))
        mass = topology.presence(present) * train
        share = divide(mass, mass.sum(1, keepdims=True))
        share = share if group.emphasis is None else share * group.emphasis[None]
        self.lottery = Lottery((weights[:, None] * share).ravel())
        present = jnp.ones_like(present[:1]) if samples.disjoint else present
        whole = topology.level == "graph"
        self.neighbours = None if whole else Neighbours(topology, topology.weights(phi, present))

    def draw(self, model: Model, size: int, fanout: Any, key: PRNGKeyArray) -> Group:
        topology = self.group.samples.layout.topology
        items, weights = self.lottery.draw(size, stream(key, "targets"))
        graphs, targets = jnp.divmod(items, topology.labels)
        y = self._read("y", graphs, targets)
        if self.neighbours is not None:
            trees = self.neighbours.sample(graphs, targets, fanout, stream(key, "neighbours"))
            x = self._features(graphs[:, None], trees.vertices)
            edge_x = self._read("edge_x", graphs[:, None], trees.edges)
            edge_x = edge_x * (trees.edges >= 0)[..., None]
            group = forest_group(model, fanout, topology.level, x, trees.phi, edge_x, y, weights)
        else:
            whole: Any = topology.targets
            assert isinstance(whole, Graphs) and whole.sizes is not None
            runs = Runs.of(whole.n_node, targets), Runs.of(whole.n_edge, targets)
            room = whole.sizes[0].room(size), whole.sizes[1].room(size)
            ends = jnp.stack([topology.senders, topology.receivers])
            packing = pack(ends, *runs, room, whole.sizes, topology)
            vertices = graphs[packing.vertex_graph], packing.vertices
            edges = graphs[packing.edge_graph], packing.edges
            # In the rare batch that overflows, the first graphs stand in for the last.
            weights = divide(weights * size, packing.fit.sum().astype(weights.dtype))
            phi, edge_x = (self._read(name, *edges) for name in ("phi", "edge_x"))
            x, present = self._features(*vertices), self._read("present", *vertices)
            group = packed_group(packing, x, phi, edge_x, present, y, weights)
        # The group keeps its total weight apart, where a policy may look for it.
        total = self.group.weights.sum()
        group = replace(group.emphasised(divide(1, total)), weights=total[None])
        return replace(group, samples=group.samples.store(model))

    def _read(self, name: str, graphs: Array, rows: Array) -> Array:
        field = self.fields[name]
        if field.shape[1] == 0:
            return jnp.zeros((*rows.shape, *field.shape[2:]), field.dtype)
        return field[0][rows] if len(field) == 1 else field[graphs, rows]

    def _features(self, graphs: Array, rows: Array) -> Any:
        if self.fields["x"].ndim == 3:
            return self._read("x", graphs, rows)
        samples = self.group.samples
        x = samples.path.frame(samples.pieces[0], samples.times[0]).x
        assert isinstance(x, SparseMatrix)
        if len(self.fields["x"]) > 1:
            every = SparseMatrix(self.fields["x"], x.pattern).dense()
            return every[graphs, rows]
        return SparseMatrix(self.fields["x"][0], x.pattern), rows
