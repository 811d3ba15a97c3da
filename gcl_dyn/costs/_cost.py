"""The cost J, and how its memory kernel weighs the past."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._arrays import Scalar, divide, hyperparameter, traced
from .._errors import InputError, choice
from ..processes import Index
from ._losses import LOSSES
from ._quadrature import Quadrature, Weights, gauss

MEMORIES = ("integral", "mean", "exponential", "window", "none")
_DECAYS = 36  # after this many timescales the exponential kernel is below rounding


class Cost(eqx.Module):
    """`J(t, w) = current * l(G(t), w) + ∫ k(t, s) l(G(s), w) ds + ridge/2 * |w|²`.

    The first part is generalisation and the second forgetting. `memory` picks the kernel k:

    | `memory`        | `k(t, s)`                                |
    |-----------------|------------------------------------------|
    | `"integral"`    | 1                                        |
    | `"mean"`        | 1 / (labelled time so far)               |
    | `"exponential"` | exp(-(t - s) / timescale) / timescale    |
    | `"window"`      | 1 / timescale, for the last `timescale`  |
    | `"none"`        | 0                                        |

    `loss` is `"squared"` or `"cross-entropy"`; by default the latter exactly for class labels.
    """

    loss: str | None = eqx.field(static=True)
    memory: str = eqx.field(static=True)
    timescale: Scalar
    current: Scalar
    ridge: Scalar

    def __init__(
        self,
        loss: str | None = None,
        memory: str = "mean",
        *,
        timescale: Any = 1.0,
        current: Any = 1.0,
        ridge: Any = 1e-3,
    ) -> None:
        self.loss = None if loss is None else choice("loss", loss, LOSSES)
        self.memory = choice("memory", memory, MEMORIES)
        self.timescale = hyperparameter("timescale", timescale, positive=True)
        self.current = hyperparameter("current", current)
        self.ridge = hyperparameter("ridge", ridge)
        if memory == "none" and isinstance(current, int | float) and current == 0:
            raise InputError("With memory='none', current=0 leaves no data in the cost.")

    @property
    def horizon(self) -> Any:
        """How far back the kernel reaches; `None` if to the start."""
        spans = dict(none=0, window=1, exponential=_DECAYS)
        scale = self.timescale if traced(self.timescale) else np.asarray(self.timescale)
        return spans[self.memory] * scale if self.memory in spans else None

    def past(self, panels: Quadrature, t: Scalar, elapsed: Scalar) -> Weights:
        """The kernel's weight for each node. `elapsed` is the labelled time before `t`."""
        scale = self.timescale
        match self.memory:
            case "integral":
                return panels.integral(t)
            case "mean":
                return divide(panels.integral(t), elapsed)
            case "exponential":
                return panels.integral(
                    t, _DECAYS * scale, lambda age: jnp.exp(-age / scale) / scale, extra_nodes=20
                )
            case "window":
                return panels.integral(t, scale) / scale
        return jnp.zeros_like(panels.times)

    def share_of_today(self, elapsed: Scalar) -> Scalar:
        """The kernel's weight on today's graph: all of a mean, before any time has passed."""
        return jnp.where((elapsed > 0) | (self.memory != "mean"), 0, 1).astype(elapsed.dtype)

    def kinks(self, breakpoints: np.ndarray) -> Float[Array, " kinks"] | None:
        """The times, besides the breakpoints, at which J is not smooth."""
        if self.memory != "window":
            return None
        return jax.lax.stop_gradient(self.timescale) + breakpoints.astype(self.timescale.dtype)


class Timeline(eqx.Module):
    """A quadrature of the true past, and which of its panels have any training label."""

    panels: Quadrature
    labelled: Bool[Array, " panels"]

    def elapsed(self, t: Scalar) -> Scalar:
        passed = jnp.clip(t - self.panels.starts, 0, self.panels.lengths)
        return jnp.where(self.labelled, passed, 0).sum()

    def past(self, cost: Cost, t: Scalar, piece: Index) -> Weights:
        """The weight of each node's loss in the forgetting part of J."""
        elapsed = self.elapsed(t)
        weights = cost.past(self.panels, t, elapsed)
        if cost.memory == "mean":
            weights = weights + cost.share_of_today(elapsed) * self.panels.at(t, piece)
        return weights

    def weights(self, cost: Cost, t: Scalar, piece: Index) -> Weights:
        """The weight of each node's loss in J."""
        return cost.current * self.panels.at(t, piece) + self.past(cost, t, piece)

    def accrued(self, cost: Cost, start: Scalar, end: Scalar) -> Weights:
        """The weight of each node's loss in the integral of J from `start` to `end`."""
        panels = self.panels
        cuts = [panels.starts, panels.ends[-1:]]
        if cost.memory == "window":
            cuts.append(panels.starts + cost.timescale)
        cuts = jnp.sort(jnp.clip(jnp.concatenate(cuts), start, end))
        points, weights = (a.astype(end.dtype) for a in _graded_rule(cost.memory, panels.nodes))

        def add_interval(total: Weights, low: Scalar, high: Scalar) -> Weights:
            piece = panels.pieces[jnp.maximum((panels.starts <= (low + high) / 2).sum() - 1, 0)]
            rates = jax.vmap(lambda s: self.weights(cost, low + (high - low) * s, piece))(points)
            return total + (high - low) * jnp.tensordot(weights, rates, 1)

        def step(total: Weights, ends: tuple[Scalar, Scalar]) -> tuple[Weights, None]:
            return jax.lax.cond(
                ends[1] > ends[0], add_interval, lambda a, *_: a, total, *ends
            ), None

        return jax.lax.scan(step, jnp.zeros_like(panels.times), (cuts[:-1], cuts[1:]))[0]


def _graded_rule(memory: str, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """A rule on [0, 1] for a node's weight: a polynomial, unless it has a transient at 0."""
    if memory not in ("mean", "exponential"):
        return gauss(nodes // 2 + 1)
    points, weights = gauss(max(10, nodes // 2 + 1))
    cuts = np.append(0, 4.0 ** np.arange(-9, 1))
    lengths = np.diff(cuts)[:, None]
    return (cuts[:-1, None] + lengths * points).ravel(), (lengths * weights).ravel()
