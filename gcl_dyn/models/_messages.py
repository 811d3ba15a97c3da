"""Ways other than `Â h` to bring values along edges."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._errors import InputError
from ..graphs import Hop, Pattern, SparseMatrix, pair


def neighbour_sum(
    hop: Hop, h: Float[Array, "stack columns width"]
) -> Float[Array, "stack rows width"]:
    """`A h`, without self-loops."""
    if hop.isolated:
        return jnp.zeros_like(hop.own(h))
    return SparseMatrix(hop.weights, hop.pattern) @ h


def averaged(hop: Hop, sums: Float[Array, "stack rows width"]) -> Float[Array, "stack rows width"]:
    """Sums over neighbours as weighted means, which fade out as the degree falls from 1 to 0."""
    degree = neighbour_sum(hop, jnp.ones((1, hop.pattern.shape[1], 1), sums.dtype))
    # `max(degree, 1)` would put a kink just where every leaf of an unweighted graph is.
    return sums / (degree + jnp.maximum(1 - degree, 0) ** 3)


def products(
    pattern: Pattern, y: Float[Array, "*stack rows width"], x: Float[Array, "*stack columns width"]
) -> Float[Array, "*stack entries"]:
    """`pair`, for any leading axes that broadcast."""
    stack = jnp.broadcast_shapes(y.shape[:-2], x.shape[:-2])
    y, x = (jax.lax.collapse(jnp.broadcast_to(a, stack + a.shape[-2:]), 0, -2) for a in (y, x))
    flat = pair(pattern, y, x)
    return flat.reshape(stack + flat.shape[1:])


def edge_columns(edge_x: Float[Array, "stack edges given"], wanted: int) -> Array:
    """The edge features that a model was built for: all of them, or none."""
    if wanted not in (0, given := edge_x.shape[-1]):
        raise InputError(
            f"The model has edge_features={wanted}, but the graph has {given}. Build it with "
            f"edge_features={given}."
        )
    return edge_x[..., :wanted]
