"""A bounded stand-in for a past that cannot be revisited."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import Scalar, divide, key_or_default, stream
from .._errors import count
from ..graphs import Frame, Topology
from ..models import AbstractConvolution, Model, propagate
from ..processes import Index
from ._batch import Group, Scales
from ._cost import Cost
from ._quadrature import Quadrature
from ._samples import Samples
from ._stack import Layout


class Rows(eqx.Module):
    """Copies of vertices, each with its share of a past loss and the time that loss lasted."""

    x: Float[Array, "rows features"]
    y: Float[Array, "rows outputs"]
    share: Float[Array, " rows"]
    start: Float[Array, " rows"]
    end: Float[Array, " rows"]
    priority: Float[Array, " rows"]


class Memory(eqx.Module):
    """What a reservoir holds: a graph without edges, whose labels weigh what they stand for.

    `threshold` is the highest priority turned away, and `elapsed` the labelled time absorbed.
    """

    rows: Rows
    threshold: Scalar
    elapsed: Scalar
    key: PRNGKeyArray
    edge_features: int = eqx.field(static=True)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        rows, zeros = self.rows, jnp.zeros_like(self.rows.share)
        edges = jnp.zeros((0, 1 + self.edge_features), zeros.dtype)
        held = (rows.share > 0).astype(zeros.dtype)
        return Frame(rows.x, rows.y, edges[:, 0], edges[:, 1:], zeros + 1, held, zeros, zeros)

    def group(self, cost: Cost, t: Scalar, elapsed: Scalar) -> Group:
        """An unbiased estimate of the absorbed past's part in J."""
        rows, piece, no_edges = self.rows, jnp.int32(0), np.zeros(0, np.int32)
        lasted = rows.end - rows.start
        kernel = cost.past(
            Quadrature(rows.start, rows.end, jnp.zeros(len(lasted), "int32"), 1), t, elapsed
        )
        stands_for = jnp.where(rows.share > 0, jnp.maximum(rows.share, self.threshold / lasted), 0)
        layout, frame = Layout(Topology(no_edges, no_edges, len(lasted))), self.frame(piece, t)
        # A stack's shares are equal among the rows held; the emphasis makes them what they are.
        emphasis = kernel[:, 0] * stands_for * frame.train.sum()
        samples = Samples.one(self, layout, piece, t)
        return Group(samples, jnp.ones(1, t.dtype), Scales.of(frame, layout), emphasis)


class Reservoir(eqx.Module):
    """Replay of `per_class` vertices for each output, sampled from all of the past.

    A vertex is kept with a chance in proportion to its weight in the integral of past losses
    (priority sampling). It is stored without edges, as its row of `Â^hops x`; `hops` defaults to
    the depth that the model declares, or else 0. A step is remembered by its last graph. For a
    linear model on a path that holds, the replayed loss is unbiased, and exact while all fits.
    """

    per_class: int = eqx.field(static=True)
    hops: int | None = eqx.field(static=True)
    key: PRNGKeyArray

    def __init__(
        self, per_class: int = 10, hops: int | None = None, *, key: PRNGKeyArray | None = None
    ) -> None:
        self.per_class = count("per_class", per_class)
        self.hops = None if hops is None else count("hops", hops, 0)
        self.key = key_or_default(key)

    def empty(self, frame: Frame) -> Memory:
        """A memory for graphs like this one."""
        outputs, dtype = frame.y.shape[1], frame.y.dtype
        size = self.per_class * outputs
        x, y = jnp.zeros((size, frame.x.shape[1]), dtype), jnp.zeros((size, outputs), dtype)
        zeros, zero = jnp.zeros(size, dtype), jnp.zeros((), dtype)
        rows = Rows(x, y, zeros, zeros, zeros + 1, zeros)
        return Memory(rows, zero, zero, stream(self.key, "replay"), frame.edge_x.shape[1])

    def absorb(
        self,
        memory: Memory,
        model: Model,
        frame: Frame,
        topology: Topology,
        start: Scalar,
        end: Scalar,
    ) -> Memory:
        key, draw = jax.random.split(memory.key)
        size, dtype = len(memory.rows.share), memory.elapsed.dtype
        share = frame.present * frame.train
        lasted = jnp.where(share.sum() > 0, end - start, 0)
        share = divide(share, share.sum())
        priority = share * lasted / (1 - jax.random.uniform(draw, share.shape, dtype))
        priority, chosen = jax.lax.top_k(priority, min(size + 1, len(share)))

        hops = self.hops
        if hops is None:
            hops = model.depth if isinstance(model, AbstractConvolution) else 0
        # Work back from the chosen vertices, so that sparse features stay sparse.
        backwards = [topology.adjacency(frame.phi, frame.present).T] * hops
        reach = propagate(backwards, jax.nn.one_hot(chosen, len(share), dtype=dtype, axis=0))
        starts, ends = jnp.full_like(priority, start), jnp.full_like(priority, end)
        new = Rows((frame.x.T @ reach).T, frame.y[chosen], share[chosen], starts, ends, priority)

        rows = jax.tree.map(lambda *parts: jnp.concatenate(parts), memory.rows, new)
        priority, kept = jax.lax.top_k(rows.priority, size + 1)
        return dataclasses.replace(
            memory,
            rows=jax.tree.map(lambda leaf: leaf[kept[:size]], rows),
            threshold=jnp.maximum(memory.threshold, priority[size]),
            elapsed=memory.elapsed + lasted,
            key=key,
        )
