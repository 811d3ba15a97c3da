"""Graphs on one topology, prepared so that a model's pass over them does the least work."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._arrays import divide, linear, traced
from ..graphs import Blocks, Features, Pattern, SparseMatrix, Topology, Wiring, dense
from ..models import AbstractConvolution, Model, call, propagate
from ..processes import AbstractProcess

_SMALLEST_PRUNED = 1000  # vertices; below this, compiling each receptive field costs more


class Move(eqx.Module):
    """A displacement of every graph on one topology. `None` leaves that part alone.

    `features` is added to x or, where the layout `projects`, to `x @ W`. `phi` is a log-factor on
    the edge weights, or with `additive` a change to them.
    """

    features: Float[Array, "inputs width"] | None = None
    phi: Float[Array, " edges"] | None = None
    edge_x: Float[Array, "edges edge_features"] | None = None
    additive: bool = eqx.field(static=True, default=False)

    def joined(self, *others: Move) -> Move:
        """One move that makes all of these, which each displace something else."""
        moves = (self, *others)
        parts = eqx.combine(*((move.features, move.phi, move.edge_x) for move in moves))
        return Move(*parts, additive=any(move.additive for move in moves))


class Stack(eqx.Module):
    """The first axis counts graphs, and is 1 for whatever they all share.

    Sparse features are held as their values. `share` is each target's part in its graph's loss.
    """

    x: Float[Array, "graphs inputs features"] | Float[Array, "graphs entries"]
    phi: Float[Array, "graphs edges"]
    edge_x: Float[Array, "graphs edges edge_features"]
    present: Float[Array, "graphs vertices"]
    y: Float[Array, "graphs targets outputs"]
    share: Float[Array, "graphs targets"]
    adjacency: Float[Array, "graphs entries"] | None
    propagated: Float[Array, "graphs rows features"] | None = None


class Layout(eqx.Module):
    """Which vertices, edges and feature entries a model reads on one topology.

    With `feature_rows`, the sparse features are a larger graph's, and the inputs those rows of it.
    """

    topology: Topology
    blocks: Blocks | None = None
    feature_entries: Int[Array, " entries"] | None = None
    feature_pattern: Pattern | None = None
    feature_rows: Int[Array, " inputs"] | None = None

    @staticmethod
    def whole(topology: Topology, x: Features) -> Layout:
        return Layout(topology, feature_pattern=x.pattern if isinstance(x, SparseMatrix) else None)

    @staticmethod
    def pruned(process: AbstractProcess, model: Model, pattern: Pattern | None) -> Layout:
        """Only the receptive field of the training targets, where the host can see that it pays."""
        topology = process.topology
        whole = Layout(topology, feature_pattern=pattern)
        declared = isinstance(model, AbstractConvolution) and topology.targets is None
        if not declared or traced((process, pattern)):
            return whole
        targets = process.training_vertices() if topology.vertices >= _SMALLEST_PRUNED else None
        if targets is None or targets.mean() > 0.4:
            return whole
        blocks = Blocks(topology, targets, model.depth)  # pyright: ignore
        entries, pattern = (None, None) if pattern is None else blocks.restrict(pattern)
        return Layout(topology, blocks, entries, pattern)

    def stack(
        self, model: Model, fields: dict[str, Array], *, hoist: bool, disjoint: bool = False
    ) -> Stack:
        """Prepare stacked frame fields. `hoist` adds `Â^k x`, which pays if the stack is reused."""
        x, y, present = self.inputs(fields["x"]), fields["y"], fields["present"]
        share = self.topology.presence(present) * fields["train"]
        share = divide(share, share.sum(1, keepdims=True))
        y, share = self.labelled(y), self.labelled(share)
        adjacency = None
        if isinstance(model, AbstractConvolution):
            if disjoint:  # no task sees another, so all can be present at once
                present = jnp.ones_like(present[:1])
            adjacency = self.topology.adjacency(fields["phi"], present).values
        stack = Stack(x, fields["phi"], fields["edge_x"], present, y, share, adjacency)
        if hoist and isinstance(model, AbstractConvolution) and x.ndim == 3 and model.leading_hops:
            return replace(stack, propagated=self.design(model, stack))
        return stack

    def inputs(self, x: Array) -> Array:
        """The stacked features, dense or sparse values, of the vertices that are read."""
        if self.blocks is None or self.feature_rows is not None:
            return x
        return x[:, self.blocks.inputs if x.ndim == 3 else self.feature_entries]

    def labelled(self, stacked: Array) -> Array:
        """The rows of the targets that have outputs."""
        pruned = self.blocks is not None and self.topology.targets is None
        return stacked[:, self.blocks.outputs] if pruned else stacked  # pyright: ignore

    def project(self, x: Array, weight: Array) -> Float[Array, "graphs inputs width"]:
        """`x @ W`, from what a stack holds."""
        rows = self._features(x)
        return self._read(rows @ weight if isinstance(rows, SparseMatrix) else linear(rows, weight))

    def dense(self, x: Array) -> Float[Array, "graphs inputs features"]:
        return self._read(dense(self._features(x)))

    def _features(self, x: Array) -> Features:
        sparse = self.feature_pattern is not None and x.ndim == 2
        return SparseMatrix(x, self.feature_pattern) if sparse else x  # pyright: ignore

    def _read(self, rows: Array) -> Array:
        return rows if self.feature_rows is None else rows[:, self.feature_rows]

    def projects(self, model: Model, x: Array) -> bool:
        """Whether `x @ W` is smaller than x, so that passes and moves should start from it."""
        if not isinstance(model, AbstractConvolution):
            return False
        features, width = model.first_layer.shape
        return x.ndim == 2 or features > width

    def outputs(
        self, model: Model, stack: Stack, move: Move, projected: Array | None = None
    ) -> Float[Array, "graphs targets outputs"]:
        """The model's outputs on the displaced graphs. `projected` is `x @ W`, if it is known."""
        x, phi = stack.x, stack.phi
        if move.phi is not None and move.additive:
            phi = jnp.where(phi + move.phi[None] >= 0, phi + move.phi[None], 0)
        elif move.phi is not None:
            phi = phi * jnp.exp(move.phi[None])
        edge_x = _displaced(stack.edge_x, move.edge_x)
        if not isinstance(model, AbstractConvolution):
            return self._plain(
                model, _displaced(self.dense(x), move.features), phi, edge_x, stack.present
            )

        parts = self.topology, phi, edge_x, stack.present
        wiring = Wiring(*parts, stack.adjacency) if move.phi is None else Wiring.of(*parts)  # pyright: ignore
        hops = wiring.hops(model.depth, self.blocks)
        leading, weight = hops[: model.leading_hops], model.first_layer
        at_rest = move.phi is None and move.features is None
        if at_rest and projected is None and stack.propagated is not None:
            z = linear(stack.propagated, weight)
        elif self.projects(model, stack.x):
            projected = self.project(x, weight) if projected is None else projected
            z = propagate(leading, _displaced(projected, move.features))
        else:
            z = linear(propagate(leading, _displaced(stack.x, move.features)), weight)
        h = model.finish(z, hops[model.leading_hops :])
        if self.blocks is not None and self.topology.targets is not None:
            every = jnp.zeros((len(h), self.topology.vertices, h.shape[-1]), h.dtype)
            h = every.at[:, self.blocks.outputs].set(h, unique_indices=True)
        return model.readout(h, wiring)

    def design(
        self, model: AbstractConvolution, stack: Stack
    ) -> Float[Array, "graphs rows features"]:
        """`Â^k x`, as a dense array."""
        wiring = Wiring(self.topology, stack.phi, stack.edge_x, stack.present, stack.adjacency)  # pyright: ignore
        hops = wiring.hops(model.depth, self.blocks)[: model.leading_hops]
        return propagate(hops, self.dense(stack.x))

    def _plain(self, model: Model, *fields: Array) -> Array:
        graphs = max(len(field) for field in fields)
        fields = tuple(jnp.broadcast_to(field, (graphs, *field.shape[1:])) for field in fields)
        return jax.vmap(lambda *one: call(model, self.topology, *one))(*fields)


def _displaced(stacked: Array, move: Array | None) -> Array:
    return stacked if move is None else stacked + move[None]
