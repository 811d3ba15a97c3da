"""Targets cut out of their graph, as a group of the batch: a minibatch, or a replay memory."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._arrays import divide
from ..graphs import Frame, Packing, SparseMatrix, forest, tree_size
from ..models import AbstractConvolution, Model
from ._batch import Group, Scales
from ._samples import Excerpt, Samples
from ._stack import Layout


def forest_group(
    model: Model,
    fanout: tuple[int, ...],
    level: str,
    x: Float[Array, "targets vertices features"]
    | tuple[SparseMatrix, Int[Array, "targets vertices"]],
    phi: Float[Array, "targets edges"],
    edge_x: Float[Array, "targets edges edge_features"],
    y: Float[Array, "targets outputs"],
    weights: Float[Array, " targets"],
) -> Group:
    """Trees of neighbours. Sparse features are given as a matrix and the rows to read of it."""
    depth = model.depth if isinstance(model, AbstractConvolution) else None
    (topology, blocks), size = forest(len(y), fanout, level, depth), tree_size(fanout, level)

    def flat(array: Array, rows: int) -> Array:
        array = array.reshape(len(array) * array.shape[1], *array.shape[2:])
        return jnp.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))

    if level == "vertex":  # only the roots are labelled
        y = flat(jnp.pad(y[:, None], ((0, 0), (0, size - 1), (0, 0))), topology.vertices)
        weights = jnp.pad(weights[:, None], ((0, 0), (0, size - 1))).ravel()
    vertices, edges = topology.vertices, topology.edges
    given: Any = (x[0], flat(x[1], vertices)) if isinstance(x, tuple) else flat(x, vertices)
    fields = phi.ravel(), flat(edge_x, edges), jnp.ones(vertices, y.dtype)
    return _group(Layout(topology, blocks), given, y, *fields, weights)


def packed_group(
    packing: Packing,
    x: Float[Array, "vertices features"] | tuple[SparseMatrix, Int[Array, " vertices"]],
    phi: Float[Array, " edges"],
    edge_x: Float[Array, "edges edge_features"],
    present: Float[Array, " vertices"],
    y: Float[Array, "graphs outputs"],
    weights: Float[Array, " graphs"],
) -> Group:
    """Whole graphs, from what was gathered at the packing's indices."""
    phi, present = phi * (packing.edges >= 0), present * (packing.vertices >= 0)
    y, weights = jnp.pad(y, ((0, 1), (0, 0))), jnp.pad(weights * packing.fit, (0, 1))
    return _group(Layout(packing.topology), x, y, phi, edge_x, present, weights)


def _group(
    layout: Layout, x: Any, y: Array, phi: Array, edge_x: Array, present: Array, weights: Array
) -> Group:
    if isinstance(x, tuple):
        (x, rows), blocks = x, layout.blocks
        rows = rows if blocks is None else rows[blocks.inputs]
        layout = Layout(layout.topology, blocks, feature_pattern=x.pattern, feature_rows=rows)
    zeros = jnp.zeros_like(weights)
    frame = Frame(x, y, phi, edge_x, present, (weights != 0).astype(y.dtype), zeros, zeros)
    # A stack's shares follow from the frame; the emphasis turns them into the weights.
    mass = frame.mass(layout.topology)
    emphasis = layout.labelled(divide(weights * mass.sum(), mass)[None])[0]
    samples = Samples.one(Excerpt(frame), layout, jnp.int32(0), zeros[0])
    return Group(samples, jnp.ones(1, y.dtype), Scales.of(frame, layout), emphasis)
