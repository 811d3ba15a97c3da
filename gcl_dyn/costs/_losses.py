"""The loss of each target."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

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
            return ((outputs - y) ** 2).sum(-1) / 2
        chances = jax.nn.log_softmax(self.logits(outputs, y))
        return -(y * jnp.where(self.allowed(y), chances, 0)).sum(-1)

    def allowed(self, y: Rows) -> Bool[Array, "*#stack #targets outputs"]:
        """The classes among which each target chooses."""
        if self.head is None:
            return self.seen.reshape((1,) * (y.ndim - 1) + (-1,))
        tasks = (jnp.arange(y.shape[-1]) // self.head).reshape((1,) * (y.ndim - 1) + (-1,))
        return tasks == y.argmax(-1, keepdims=True) // self.head

    def logits(self, outputs: Rows, y: Rows) -> Rows:
        # A finite floor, unlike minus infinity, keeps derivatives finite when no class is seen.
        return jnp.where(self.allowed(y), outputs, -1e30)
