"""The loss of each target."""

from functools import reduce

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from .._arrays import Scalar, divide, row_sums

LOSSES = ("squared", "cross-entropy")
Rows = Float[Array, "*stack targets outputs"]


class Loss(eqx.Module):
    """A kind of loss, and the classes seen so far, over which cross-entropy ranges.

    With `head`, a target's task is known: it ranges over its own run of that many classes.
    """

    kind: str = eqx.field(static=True)
    seen: Bool[Array, " outputs"]
    head: int | None = eqx.field(static=True, default=None)

    def __call__(self, outputs: Rows, y: Rows) -> Float[Array, "*stack targets"]:
        if self.kind == "squared":
            return row_sums((outputs - y) ** 2) / 2
        allowed = self.allowed(y)
        logits, y = self.logits(outputs, y), jnp.where(allowed, y, 0)
        logits = logits - _largest(jax.lax.stop_gradient(logits))[..., None]
        chosen = row_sums(y * jnp.where(allowed, logits, 0))
        return row_sums(y) * jnp.log(row_sums(jnp.exp(logits))) - chosen

    def mean(self, outputs: Rows, y: Rows, mass: Float[Array, " targets"]) -> Scalar:
        """One graph's loss, which is 0 if no target has any `mass`."""
        return divide(mass @ self(outputs, y), mass.sum())

    def allowed(self, y: Rows) -> Bool[Array, "*#stack #targets outputs"]:
        """The classes among which each target chooses."""
        if self.head is None:
            return self.seen.reshape((1,) * (y.ndim - 1) + (-1,))
        tasks = (jnp.arange(y.shape[-1]) // self.head).reshape((1,) * (y.ndim - 1) + (-1,))
        return tasks == y.argmax(-1, keepdims=True) // self.head

    def logits(self, outputs: Rows, y: Rows) -> Rows:
        # A finite floor, unlike minus infinity, keeps derivatives finite when no class is seen.
        return jnp.where(self.allowed(y), outputs, -1e30)


def _largest(rows: Rows) -> Float[Array, "*stack targets"]:
    """Written out for a few classes, where a reduction takes ten times as long on a CPU."""
    return rows.max(-1) if rows.shape[-1] > 16 else reduce(jnp.maximum, jnp.unstack(rows, axis=-1))
