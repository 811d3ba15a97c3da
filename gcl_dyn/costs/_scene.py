"""One graph and one model: what a replay memory or a penalty takes in when a step ends."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._arrays import Scalar, divide
from ..graphs import FIELDS, Features, Frame, SparseMatrix, Topology
from ..models import Model, propagate
from ..processes import Outline
from ._batch import Parameters
from ._losses import Loss
from ._stack import Layout, Move


class Scene(eqx.Module):
    model: Model
    frame: Frame
    topology: Topology
    loss: Loss
    outline: Outline = eqx.field(static=True)

    @property
    def parameters(self) -> Parameters:
        return eqx.filter(self.model, eqx.is_inexact_array)

    def at(self, parameters: Parameters) -> Scene:
        return replace(self, model=eqx.combine(parameters, self.model))

    def share(self, split: str = "train") -> Float[Array, " targets"]:
        """Each target's part in the task's loss."""
        mass = self.frame.mass(self.topology, split)
        return divide(mass, mass.sum())

    def outputs(self) -> Float[Array, "targets outputs"]:
        return outputs_on(self.model, self.topology, self.frame)

    def task_loss(self) -> Scalar:
        return self.loss.mean(self.outputs(), self.frame.y, self.frame.mass(self.topology))

    def propagated(self, hops: int) -> Propagated:
        adjacency = self.topology.adjacency(self.frame.phi, self.frame.present)
        return Propagated(self.frame.x, (adjacency,) * hops)


def outputs_on(model: Model, topology: Topology, frame: Frame) -> Float[Array, "targets outputs"]:
    """The model's outputs on every target of one frame."""
    layout = Layout.whole(topology, frame.x)
    x = frame.x.values if isinstance(frame.x, SparseMatrix) else frame.x
    fields = jax.tree.map(lambda field: field[None], frame.select(FIELDS) | {"x": x})
    return layout.outputs(model, layout.stack(model, fields, hoist=False), Move())[0]


class Propagated(eqx.Module):
    """`Â^k x` as an operator, so that sparse features are never made dense."""

    x: Features
    hops: tuple[SparseMatrix, ...]

    def __matmul__(self, w: Float[Array, "features width"]) -> Float[Array, "vertices width"]:
        return propagate(self.hops, self.x @ w)

    def sums(self, weights: Float[Array, "vertices sums"]) -> Float[Array, "sums features"]:
        """Weighted sums of the rows."""
        return (self.x.T @ propagate([hop.T for hop in self.hops], weights)).T

    def rows(self, index: Int[Array, "*rows"]) -> Float[Array, "*rows features"]:
        vertices, features = self.x.shape
        if not isinstance(self.x, SparseMatrix) and (features <= index.size or not self.hops):
            return propagate(self.hops, self.x)[index]
        dtype = (self.x.values if isinstance(self.x, SparseMatrix) else self.x).dtype
        chosen = jax.nn.one_hot(index.ravel(), vertices, dtype=dtype, axis=0)
        return jnp.reshape(self.sums(chosen), (*index.shape, features))
