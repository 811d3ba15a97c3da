"""The follower's three moves: where each lives, how it is measured, and what it does to J."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .._arrays import Scalar, add, divide, root, row_sums, squared_norm
from ..costs import Batch, Move, Moves, Parameters, Point

Displacement = PyTree[Array]


class AbstractSpace(eqx.Module):
    """The displacements of one kind, around the weights that the follower replies to.

    A displacement is cut into blocks, each with its own ball: under the Euclidean norm it is one
    block, and under the relative norm one for each vertex, each edge, or all the weights.
    """

    batch: Batch
    point: Point
    relative: bool = eqx.field(static=True)

    @abc.abstractmethod
    def zero(self) -> Displacement: ...

    @abc.abstractmethod
    def scales(self) -> tuple[Displacement, Displacement]:
        """Each block's squared unit, and the factor that makes its gradient free of graph size."""

    @abc.abstractmethod
    def moves(self, u: Displacement) -> Moves: ...

    @abc.abstractmethod
    def read(self, in_point: Any, in_moves: Moves) -> Displacement:
        """The gradient in the displacement, from those of a pass."""

    def moves_at(self, u: Displacement, parameters: Parameters) -> Moves:
        """`moves`, for a pass at other weights than those that the displacement was found at."""
        return self.moves(u)

    def gradient(self, u: Displacement) -> tuple[Scalar, Displacement]:
        value, *gradients = self.batch.gradients(
            self.point, self.moves(u), in_point=False, in_moves=True
        )
        return value, self.read(*gradients)

    def leader(self, u: Displacement) -> tuple[Scalar, Point]:
        """The displaced J and its partial derivative in the weights."""
        return self.batch.gradients(self.point, self.moves(u))[:2]

    def row_squares(self, u: Displacement) -> Displacement:
        return jax.tree.map(lambda a: a**2 if a.ndim == 1 else row_sums(a**2)[:, None], u)

    def squares(self, u: Displacement) -> Displacement:
        """The squared norm of each block, shaped to multiply the displacement."""
        rows = self.row_squares(u)
        if self.relative:
            return rows
        total = sum(leaf.sum() for leaf in jax.tree.leaves(rows))
        return jax.tree.map(lambda _: total, rows)

    def units(self) -> tuple[Displacement, Displacement]:
        return self.scales() if self.relative else jax.tree.map(lambda _: 1.0, self.scales())

    def direction(self, gradient: Displacement, smoothing: Scalar) -> Displacement:
        """The gradient scaled to at most one unit in each block."""
        gradient, squares = self.measured(gradient)
        factors = jax.tree.map(
            lambda square, unit, gain: (
                unit * gain * jax.lax.rsqrt(unit * gain**2 * square + smoothing**2)
            ),
            squares,
            *self.units(),
        )
        return self.scaled(gradient, factors)

    def resized(self, u: Displacement, radius: Scalar, *, grow: bool = False) -> Displacement:
        """Project each block into its ball or, with `grow`, onto its sphere."""

        def factor(square: Array, unit: Array) -> Array:
            limit = radius**2 * unit
            return jnp.where(grow | (square > limit), root(divide(limit, square)), 1)

        return self.scaled(u, jax.tree.map(factor, self.squares(u), self.units()[0]))

    def measured(self, gradient: Displacement) -> tuple[Displacement, Displacement]:
        """A gradient as a displacement, and its blocks' squared norms."""
        return gradient, self.squares(gradient)

    def scaled(self, u: Displacement, factors: Displacement) -> Displacement:
        return jax.tree.map(
            lambda factor, part: jax.tree.map(lambda a: factor * a, part), factors, u
        )


class FeatureSpace(AbstractSpace):
    """Displacements of the vertex features, one for each group.

    Where the model starts with `x @ W` and x is wide, every gradient has the form `Z @ W.T`. Such
    a displacement is held as Z and as its effect on `x @ W`, unless it must be `formed` in full,
    as one that starts at random must.
    """

    gram: Array | None
    formed: bool = eqx.field(static=True)

    def __init__(self, batch: Batch, point: Point, relative: bool, formed: bool) -> None:
        self.batch, self.point, self.relative, self.formed = batch, point, relative, formed
        self.gram = self._first.T @ self._first if any(self._low_rank) else None

    @property
    def _first(self) -> Any:
        return getattr(self.batch.model(self.point.parameters), "first_layer", None)

    @property
    def _projects(self) -> list[bool]:
        model = self.batch.model(self.point.parameters)
        return [group.projects(model) for group in self.batch.groups]

    @property
    def _low_rank(self) -> list[bool]:
        return [projects and not self.formed for projects in self._projects]

    def zero(self) -> Displacement:
        def of(scales: Any, low_rank: bool, features: int) -> Any:
            width = self._first.shape[1] if low_rank else features
            zeros = jnp.zeros((len(scales.features), width), scales.features.dtype)
            return (zeros, zeros) if low_rank else (zeros,)

        groups = zip(self.batch.groups, self._low_rank, strict=True)
        return [of(group.scales, low_rank, self.batch.features) for group, low_rank in groups]

    def scales(self) -> tuple[Displacement, Displacement]:
        scales = [group.scales for group in self.batch.groups]
        return [s.features[:, None] for s in scales], [s.labels for s in scales]

    def moves(self, u: Displacement) -> Moves:
        if self.formed:
            return self.moves_at(u, self.point.parameters)
        return tuple(Move(features=part[-1]) for part in u)

    def moves_at(self, u: Displacement, parameters: Parameters) -> Moves:
        def effect(held: Array) -> Array:
            first = self.batch.model(parameters).first_layer  # pyright: ignore
            return held @ (first if self.formed else self._first.T @ first)

        parts = zip(u, self._projects, strict=True)
        return tuple(Move(features=effect(p[0]) if projects else p[0]) for p, projects in parts)

    def read(self, in_point: Any, in_moves: Moves) -> Displacement:
        return [
            (move.features @ self._first.T if projects and self.formed else move.features,)
            for move, projects in zip(in_moves, self._projects, strict=True)
        ]

    def measured(self, gradient: Displacement) -> tuple[Displacement, Displacement]:
        parts = zip(gradient, self._low_rank, strict=True)
        u = [(part[0], part[0] @ self.gram) if low_rank else part for part, low_rank in parts]
        return u, self.squares(u)

    def row_squares(self, u: Displacement) -> Displacement:
        return [jnp.maximum(row_sums(part[0] * part[-1])[:, None], 0) for part in u]

    def leader(self, u: Displacement) -> tuple[Scalar, Point]:
        value, in_point, in_moves = self.batch.gradients(self.point, self.moves(u), in_moves=True)
        # A displacement that was projected is multiplied by W too.
        parts = zip(u, in_moves, self._projects, strict=True)
        through = [part[0].T @ move.features for part, move, projects in parts if projects]
        if not through:
            return value, in_point
        _, place = jax.vjp(lambda p: self.batch.model(p).first_layer, self.point.parameters)  # pyright: ignore
        in_first = sum(through) if self.formed else self._first @ sum(through)
        parameters = add(in_point.parameters, place(in_first)[0])
        return value, in_point._replace(parameters=parameters)


class EdgeSpace(AbstractSpace):
    """Displacements of the edge weights and the edge features, one pair for each group."""

    additive: bool = eqx.field(static=True)

    def zero(self) -> Displacement:
        squares = [group.scales.edge_x for group in self.batch.groups]
        width = self.batch.edge_features
        return [(jnp.zeros_like(a), jnp.zeros((len(a), width), a.dtype)) for a in squares]

    def scales(self) -> tuple[Displacement, Displacement]:
        scales = [group.scales for group in self.batch.groups]
        return [(1.0, s.edge_x[:, None]) for s in scales], [(s.labels, s.labels) for s in scales]

    def moves(self, u: Displacement) -> Moves:
        return tuple(Move(phi=phi, edge_x=edge_x, additive=self.additive) for phi, edge_x in u)

    def read(self, in_point: Any, in_moves: Moves) -> Displacement:
        return [(move.phi, move.edge_x) for move in in_moves]


class WeightSpace(AbstractSpace):
    """Displacements of the weights. `lower` takes a gradient in a point to one in the weights."""

    lower: Any

    def zero(self) -> Displacement:
        return jax.tree.map(jnp.zeros_like, self.point.parameters)

    def scales(self) -> tuple[Scalar, float]:
        return squared_norm(self.point.parameters), 1.0

    def squares(self, u: Displacement) -> Scalar:
        return squared_norm(u)

    def moves(self, u: Displacement) -> Moves:
        return (Move(),) * len(self.batch.groups)

    def read(self, in_point: Any, in_moves: Moves) -> Displacement:
        return self.lower(in_point)[0]

    def gradient(self, u: Displacement) -> tuple[Scalar, Displacement]:
        return self.batch.gradient(add(self.point.parameters, u))

    def leader(self, u: Displacement) -> tuple[Scalar, Point]:
        value, gradient, _ = self.batch.gradients(self.batch.lift(add(self.point.parameters, u)))
        # What this pass did not project, it differentiated in the parameters directly.
        pairs = zip(gradient.projected, self.point.projected, strict=True)
        projected = [jax.tree.map(jnp.zeros_like, like) if g is None else g for g, like in pairs]
        return value, gradient._replace(projected=tuple(projected))
