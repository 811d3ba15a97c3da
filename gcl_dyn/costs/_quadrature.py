"""Integrals over the past, from the loss at fixed times.

On each panel the loss is replaced by its polynomial through Gauss nodes, and the memory kernel is
integrated against that polynomial. So the nodes never move, their graphs are prepared once, and a
kernel may be far narrower than a panel.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.polynomial import legendre

from .._arrays import Scalar, divide, to_device
from .._errors import count
from ..processes import AbstractProcess, Index

Weights = Float[Array, "panels nodes"]


@cache
def gauss(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    points, weights = legendre.leggauss(nodes)
    return (points + 1) / 2, weights / 2


def lagrange(nodes: int, s: Float[Array, "*points"]) -> Float[Array, "*points nodes"]:
    """The Lagrange polynomials of the Gauss nodes on [0, 1], at `s`."""
    points, diagonal = gauss(nodes)[0], np.eye(nodes, dtype=bool)
    gaps = np.where(diagonal, 1, points[:, None] - points)
    factors = (s.reshape(-1, 1, 1) - points.astype(s.dtype)[None, None]) / gaps.astype(s.dtype)[
        None
    ]
    return jnp.where(diagonal[None], 1, factors).prod(-1).reshape(*s.shape, nodes)


class Quadrature(eqx.Module):
    """Panels that split the pieces of a path, with the same number of Gauss nodes in each.

    `widest` is the most panels that any piece has, if that is known.
    """

    starts: Float[Array, " panels"]
    ends: Float[Array, " panels"]
    pieces: Int[Array, " panels"]
    nodes: int = eqx.field(static=True)
    widest: int | None = eqx.field(static=True, default=None)

    @staticmethod
    def of(process: AbstractProcess, nodes: int = 16, panels: int = 1) -> Quadrature:
        """Equal panels on each piece. A path that holds needs one node a piece, and gets that."""
        nodes, panels = count("nodes", nodes, 3), count("panels", panels)
        if process.outline.hold:
            nodes = panels = 1
        cuts = subdivide(process.breakpoints, panels)
        return Quadrature.between(cuts, np.arange(process.pieces).repeat(panels), nodes)

    @staticmethod
    def between(cuts: np.ndarray, pieces: np.ndarray, nodes: int) -> Quadrature:
        widest = int(np.unique(pieces, return_counts=True)[1].max())
        starts, ends, numbers = map(to_device, (cuts[:-1], cuts[1:], pieces.astype(np.int32)))
        return Quadrature(starts, ends, numbers, nodes, widest)

    def bisect(self, panels: Bool[np.ndarray, " panels"]) -> Quadrature:
        starts, ends = np.asarray(self.starts), np.asarray(self.ends)
        cuts = np.sort(np.concatenate([starts, ends[-1:], ((starts + ends) / 2)[panels]]))
        return Quadrature.between(cuts, np.asarray(self.pieces).repeat(1 + panels), self.nodes)

    @property
    def lengths(self) -> Float[Array, " panels"]:
        return self.ends - self.starts

    @property
    def times(self) -> Weights:
        points = gauss(self.nodes)[0].astype(self.starts.dtype)
        return self.starts[:, None] + self.lengths[:, None] * points[None]

    def panel_at(self, t: Scalar, piece: Index) -> Index:
        first, last = (self.pieces < piece).sum(), (self.pieces <= piece).sum() - 1
        return jnp.clip((self.starts <= t).sum() - 1, first, last)

    def at(self, t: Scalar, piece: Index) -> Weights:
        """The weights that give the value at `t`."""
        panel = self.panel_at(t, piece)
        basis = lagrange(self.nodes, (t - self.starts[panel]) / self.lengths[panel])
        return jnp.where((jnp.arange(len(self.starts)) == panel)[:, None], basis[None], 0)

    def integral(
        self,
        t: Scalar,
        reach: Any = jnp.inf,
        density: Callable[[Array], Array] | None = None,
        extra_nodes: int = 0,
    ) -> Weights:
        """The weights that give the integral from `t - reach` to `t`, against `density(t - s)`."""
        # Ages rather than times: a narrow kernel would be lost in the rounding of t.
        youngest = jnp.clip(t - self.ends, 0, reach)
        span = jnp.clip(t - self.starts, 0, reach) - youngest
        points, weights = (
            a.astype(t.dtype)[None] for a in gauss(self.nodes // 2 + 1 + extra_nodes)
        )
        ages = youngest[:, None] + span[:, None] * points
        weights = span[:, None] * weights * (1 if density is None else density(ages))
        s = ((t - self.starts)[:, None] - ages) / self.lengths[:, None]
        return (weights[..., None] * lagrange(self.nodes, jnp.clip(s, 0, 1))).sum(1)

    def error(self, values: Weights) -> Float[Array, " panels"]:
        """Each polynomial's mean error, estimated by extrapolating its Legendre coefficients."""
        (points, weights), degrees = gauss(self.nodes), np.arange(self.nodes)
        analysis = legendre.legvander(2 * points - 1, degrees[-1]) * np.outer(
            weights, 2 * degrees + 1
        )
        centred = values - values.mean(1, keepdims=True)
        sizes = jnp.abs(centred @ analysis[:, -4:].astype(values.dtype))
        last, before = sizes[:, -2:].sum(1), sizes[:, :-2].sum(1)
        following = last * jnp.where(last < before, jnp.maximum(divide(last, before), 0.05), 1)
        return following / self.nodes**0.5  # above the mean size of a Legendre polynomial


def subdivide(times: np.ndarray, parts: int) -> np.ndarray:
    """Cut each interval into equal parts."""
    inner = times[:-1, None] + np.diff(times)[:, None] * np.arange(parts) / parts
    return np.append(inner, times[-1])
