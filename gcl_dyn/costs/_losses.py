"""The loss of each vertex."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

LOSSES = ("squared", "cross-entropy")


class Loss(eqx.Module):
    """A kind of loss, and the classes seen so far, over which cross-entropy ranges."""

    kind: str = eqx.field(static=True)
    seen: Bool[Array, " outputs"]

    def __call__(
        self,
        outputs: Float[Array, "*stack vertices outputs"],
        y: Float[Array, "*stack vertices outputs"],
    ) -> Float[Array, "*stack vertices"]:
        if self.kind == "squared":
            return ((outputs - y) ** 2).sum(-1) / 2
        seen = self.seen.reshape((1,) * (outputs.ndim - 1) + (-1,))
        # A finite floor, unlike minus infinity, keeps derivatives finite when no class is seen.
        logits = jnp.where(seen, outputs, -1e30)
        return -(y * jnp.where(seen, jax.nn.log_softmax(logits), 0)).sum(-1)
