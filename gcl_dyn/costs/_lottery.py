"""Drawing with replacement."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._arrays import divide


class Lottery(eqx.Module):
    """Draws in proportion to the sizes of some weights.

    It counts in whole tickets, since a rounded running sum could draw what has no weight.
    """

    ends: Int[Array, " items"]
    worth: Float[Array, " items"]

    def __init__(self, weights: Float[Array, " items"]) -> None:
        chances = jax.lax.stop_gradient(divide(jnp.abs(weights), jnp.abs(weights).sum()))
        tickets = jnp.ceil(chances * 2**29)
        self.ends = jnp.cumsum(tickets.astype("int32"))
        self.worth = divide(weights, tickets) * self.ends[-1]

    def draw(self, size: int, key: PRNGKeyArray) -> tuple[Int[Array, " size"], Array]:
        """The items, and weights that estimate any weighted sum without bias."""
        tickets = jax.random.randint(key, (size,), 0, self.ends[-1], "int32")
        items = jnp.minimum(
            jnp.searchsorted(self.ends, tickets, "right", method="scan_unrolled"),
            len(self.ends) - 1,
        )
        return items, self.worth[items] / size
