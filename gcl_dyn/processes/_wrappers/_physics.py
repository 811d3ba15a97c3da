"""Dynamics on the graph of any process, with the state's time derivative as the target."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..._arrays import Scalar, hyperparameter, to_device
from ..._errors import count
from ...graphs import Frame, Pattern, SparseMatrix
from .._base import AbstractProcess, Index, Outline, progress
from .._checks import require_room, vertex_process
from .._ode import Orbit
from .._random import normal, uniform
from ._base import AbstractWrapper, coarse_piece, derived, even_grid

State = Float[Array, "vertices width"]
Gather = Callable[[State], State]


class _Coupled(eqx.Module):
    """The vector field `law(state, gather)`, where `gather` sums along the edges of that time."""

    process: AbstractProcess
    law: Callable[[State, Gather], State]
    outline: Outline = eqx.field(static=True)
    pattern: Pattern

    def __init__(self, process: AbstractProcess, law: Callable, outline: Outline) -> None:
        self.process, self.law, self.outline = process, law, outline
        # Without the self-loops: to pad the weights for those takes longer than the product.
        topology = process.topology
        self.pattern = Pattern.of(topology.receivers, topology.senders, topology.pattern.shape)

    def graph(self, piece: Index, t: Scalar) -> Frame:
        return self.process.frame(coarse_piece(self.process.breakpoints, self.outline, piece), t)

    def __call__(self, piece: Index, t: Scalar, state: State) -> State:
        frame = self.graph(piece, t)
        edges, present = SparseMatrix(frame.phi, self.pattern), frame.present[:, None]
        return self.law(state, lambda h: present * (edges @ (present * h)))


class _AbstractPhysics(AbstractWrapper):
    field: eqx.AbstractVar[_Coupled]
    orbit: eqx.AbstractVar[Orbit]

    @property
    def process(self) -> AbstractProcess:
        return self.field.process

    @property
    def outline(self) -> Outline:
        return self.field.outline

    def _frame(self, piece: Index, t: Scalar) -> Frame:
        state = self.orbit(piece, progress(self, piece, t))
        return self.field.graph(piece, t).replace(x=state, y=self.field(piece, t, state))


class Heat(_AbstractPhysics):
    """Heat flows along the edges: `dx[v]/dt = diffusivity * sum_u a[v, u] (x[u] - x[v])`.

    The features are `features` independent temperatures, standard normal at the start, and the
    targets are their time derivatives. Edges, presence and splits are those of `process`. The
    path is also cut at the ends of `pieces` even pieces; fast dynamics need more.
    """

    field: _Coupled
    orbit: Orbit

    def __init__(
        self,
        process: AbstractProcess,
        diffusivity: Any = 0.03,
        *,
        features: int = 4,
        pieces: int = 10,
        key: PRNGKeyArray,
    ) -> None:
        outline = _outline(process, pieces, count("features", features), features)
        law = eqx.Partial(_heat, hyperparameter("diffusivity", diffusivity))
        self.field = _Coupled(process, law, outline)
        drawn = uniform(key, "temperatures", process.topology.vertices, features)
        self.orbit = Orbit(self.field, _spread(drawn, 1.0), outline.breakpoints)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return self._frame(piece, t)


class Kuramoto(_AbstractPhysics):
    """Coupled oscillators: `dp[v]/dt = w[v] + coupling * sum_u a[v, u] sin(p[u] - p[v])`.

    Phases p start uniform, and natural frequencies w are normal with deviation `spread`. The
    features are `(cos p, sin p, w)` and the target is `dp/dt`. The rest is as for `Heat`.
    """

    field: _Coupled
    orbit: Orbit
    frequencies: Float[Array, "vertices 1"]

    def __init__(
        self,
        process: AbstractProcess,
        coupling: Any = 0.1,
        *,
        spread: Any = 0.5,
        pieces: int = 10,
        key: PRNGKeyArray,
    ) -> None:
        outline = _outline(process, pieces, 3, 1)
        coupling = hyperparameter("coupling", coupling, -np.inf)
        phases, frequencies = (
            uniform(key, name, process.topology.vertices, 1) for name in ("phases", "frequencies")
        )
        self.frequencies = _spread(frequencies, hyperparameter("spread", spread))
        self.field = _Coupled(process, eqx.Partial(_kuramoto, coupling, self.frequencies), outline)
        self.orbit = Orbit(self.field, to_device(2 * np.pi * phases), outline.breakpoints)

    def frame(self, piece: Index, t: Scalar) -> Frame:
        frame: Any = self._frame(piece, t)
        return frame.replace(x=jnp.hstack([jnp.cos(frame.x), jnp.sin(frame.x), self.frequencies]))


def _outline(process: AbstractProcess, pieces: int, features: int, outputs: int) -> Outline:
    require_room(vertex_process(process).topology.vertices, 0, features)
    times = np.union1d(process.breakpoints, even_grid(process, pieces))
    widths = dict(features=features, outputs=outputs)
    return derived(process, times, ("x", "y"), classes=False, hold=False, **widths)


def _heat(diffusivity: Scalar, x: State, gather: Gather) -> State:
    return diffusivity * (gather(x) - gather(jnp.ones_like(x[:, :1])) * x)


def _kuramoto(coupling: Scalar, frequencies: State, phase: State, gather: Gather) -> State:
    sin, cos = jnp.sin(phase), jnp.cos(phase)
    sums = gather(jnp.hstack([sin, cos]))
    return frequencies + coupling * (cos * sums[:, :1] - sin * sums[:, 1:])


@jax.jit
def _spread(uniform: State, deviation: Any) -> State:
    return deviation * normal(uniform)
