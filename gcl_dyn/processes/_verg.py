"""The vertex-edge random graph of latent positions that move."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._arrays import Scalar, checked_key, hyperparameter, stream, to_device, traced
from .._errors import InputError, choice, count, number, require_memory
from ..graphs import Frame, Topology
from ._base import AbstractProcess, Index, Outline
from ._ode import Orbit
from ._sampling import (
    both_ways,
    require_room,
    sort_pairs,
    synthetic_frame,
    training_count,
    training_mask,
)

Positions = Float[Array, "vertices dimensions"]
Kernel = Callable[[Float[Array, " dimensions"], Float[Array, " dimensions"]], Scalar]

KERNELS: dict[str, Kernel] = {
    "gaussian": lambda a, b: jnp.exp(-((a - b) ** 2).sum() / 2),
    "cauchy": lambda a, b: 1 / (1 + ((a - b) ** 2).sum()),
    "dot": lambda a, b: jax.nn.sigmoid(a @ b),
}

# The frequencies of the smooth noise: no two in a simple ratio, and with a mean square of 1.
_FREQUENCIES = np.sqrt(np.array([2, 3, 5, 11, 19, 37]) / (77 / 6))


class VERG(AbstractProcess):
    """Vertices have latent positions `z(t)`, and a pair is an edge with chance `kernel(z, z')`.

    - `kernel`: `"gaussian"`, `"cauchy"`, `"dot"`, or a smooth JAX function of two positions that
      is symmetric and lies in [0, 1]. It sees positions divided by `reach`.
    - `motion`: `"noise"`, a smooth and stationary Gaussian path for each coordinate, whose
      velocity has the deviation `speed`; or a function `(t, z) -> dz/dt` of all positions, which
      `speed` multiplies. `positions` replaces the standard normal ones at t = 0.
    - `candidates`: how many random others, on average, a vertex can ever link to. Time and memory
      are in proportion. `"all"` gives the classical model, with a cost of vertices squared.
    - `edges`: each pair draws one uniform number, and is an edge while the kernel is above it.
      `"binary"` reads this at the start of each of the `pieces`. `"soft"` fades the weight
      through 1/2 as the two cross. `"expected"` takes the kernel itself as the weight.

    Features are a random linear image of z, plus fixed `noise`. Labels are a softmax of the
    position along `classes` random directions; with `classes = 0` the target is the position
    along one. `train` is the share of vertices that train; the rest are test vertices.
    """

    topology: Topology
    outline: Outline = eqx.field(static=True)
    draws: dict[str, Array]
    kernel: Kernel
    orbit: Orbit | None
    reach: Scalar
    speed: Scalar
    noise: Scalar
    edges: str = eqx.field(static=True)

    def __init__(
        self,
        vertices: int = 200,
        horizon: float = 10.0,
        *,
        kernel: str | Kernel = "gaussian",
        reach: Any = 1.0,
        motion: str | Callable[[Scalar, Positions], Positions] = "noise",
        speed: Any = 0.15,
        dimensions: int = 2,
        positions: Any = None,
        candidates: float | str = 24,
        edges: str = "soft",
        features: int = 16,
        classes: int = 4,
        noise: Any = 0.5,
        train: float = 0.5,
        pieces: int = 10,
        key: PRNGKeyArray,
    ) -> None:
        pairs = _pair_count(count("vertices", vertices, 2), candidates)
        if count("classes", classes, 0) == 1:
            raise InputError("classes must be at least 2, or 0 for a real target; got 1.")
        shape = vertices, count("dimensions", dimensions)
        width = count("features", features) + classes + 2 * len(_FREQUENCIES) * dimensions
        require_room(vertices, 2 * pairs, width, 24 * pairs * dimensions)
        require_memory(100 * count("pieces", pieces), f"{pieces:,} pieces")
        self.kernel = kernel if callable(kernel) else KERNELS[choice("kernel", kernel, KERNELS)]
        self.edges = choice("edges", edges, ("soft", "binary", "expected"))
        self.reach = hyperparameter("reach", reach, positive=True)
        self.speed, self.noise = hyperparameter("speed", speed), hyperparameter("noise", noise)
        training, horizon = (
            training_count(vertices, train),
            number("horizon", horizon, positive=True),
        )
        self.outline = Outline(
            tuple(np.linspace(0, horizon, pieces + 1)),
            features,
            classes or 1,
            classes > 0,
            continuous=edges != "binary",
            varying=("x", "phi", "y"),
            splits=("test",) if training < vertices else (),
            steps=math.ceil(horizon / pieces),
        )

        sizes = *shape, pairs, features, self.outputs, training
        ends, draws = _sample(checked_key(key), *sizes)
        if positions is not None:
            draws["start"] = _checked_positions(positions, shape)
        self.topology, self.draws = Topology(ends[0], ends[1], vertices), draws
        if callable(kernel):
            _check_kernel(kernel, draws["start"], self.reach, ends)
        if callable(motion):
            found = eqx.filter_eval_shape(motion, self.speed, draws["start"])
            if getattr(found, "shape", None) != shape:
                raise InputError(f"motion(t, z) must return the shape of z, {shape}; got {found}.")
            field = eqx.Partial(_scaled, motion, self.speed)
            self.orbit = Orbit(field, draws["start"], self.outline.breakpoints)
        else:
            choice("motion", motion, ("noise",))
            self.orbit = None

    def positions(self, t: Any) -> Positions:
        """The latent positions at time `t`."""
        return self._positions(self.piece_at(t), jnp.asarray(t, float))

    def frame(self, piece: Index, t: Scalar) -> Frame:
        draws, z = self.draws, self._positions(piece, t)
        linked = self._positions(piece, self.span(piece)[0]) if self.edges == "binary" else z
        draw, topology = draws["thresholds"], self.topology
        phi = _chances(self.kernel, linked / self.reach, topology.senders, topology.receivers)
        if self.edges == "binary":
            phi = (draw < phi).astype(z.dtype)
        elif self.edges == "soft":  # the kernel's odds against the draw's, squared
            odds = phi * (1 - draw) / (phi * (1 - draw) + draw * (1 - phi))
            phi = odds**2 / (odds**2 + (1 - odds) ** 2)
        y = z @ draws["directions"]
        return synthetic_frame(
            x=z @ draws["projection"] + self.noise * draws["noise"],
            y=jax.nn.softmax(4 * y) if self.outline.classes else y,
            phi=jnp.tile(phi * draws["distinct"], 2),
            present=jnp.ones_like(draws["train"]),
            train=draws["train"],
        )

    def _positions(self, piece: Index, t: Scalar) -> Positions:
        if self.orbit is not None:
            start, end = self.span(piece)
            return self.orbit(piece, (t - start) / (end - start))
        angles = self.speed * t.astype(self.speed.dtype) * _FREQUENCIES.astype(self.speed.dtype)
        waves = jnp.concatenate([jnp.cos(angles) - 1, jnp.sin(angles)])
        return self.draws["start"] + jnp.tensordot(waves, self.draws["amplitudes"], 1)


def _scaled(motion: Callable, speed: Scalar, piece: Index, t: Scalar, z: Positions) -> Positions:
    return speed * motion(t, z)


def _chances(kernel: Kernel, z: Positions, senders: Array, receivers: Array) -> Array:
    """The kernel on each pair. The second half of the edges repeats the first, reversed."""
    half = len(senders) // 2
    return jax.vmap(kernel)(z[senders[:half]], z[receivers[:half]]).astype(z.dtype)


def _pair_count(vertices: int, candidates: float | str) -> int:
    if isinstance(candidates, str):
        choice("candidates", candidates, ("all",))
        candidates = vertices
    return round(vertices * min(number("candidates", candidates, 1), vertices - 1) / 2)


def _checked_positions(positions: Any, shape: tuple[int, int]) -> Positions:
    if np.shape(positions) != shape:
        raise InputError(
            f"positions must have shape (vertices, dimensions) = {shape}; "
            f"got {np.shape(positions)}."
        )
    if traced(positions):
        return jnp.asarray(positions, float)
    if not np.isfinite(positions := np.asarray(positions, float)).all():
        raise InputError("positions must be finite.")
    return to_device(positions)


@eqx.filter_jit
def _both_orders(kernel: Kernel, z: Positions, reach: Scalar, ends: tuple[Array, Array]) -> Array:
    return jnp.stack([_chances(kernel, z / reach, *order) for order in (ends, ends[::-1])])


def _check_kernel(kernel: Kernel, z: Positions, reach: Scalar, ends: tuple[Array, Array]) -> None:
    chances = _both_orders(kernel, z, reach, ends)
    if chances.ndim != 2:
        raise InputError(f"kernel must return one number; got shape {chances.shape[2:]}.")
    if not traced(chances):
        forth, back = np.asarray(chances)
        for value in forth[~((forth >= 0) & (forth <= 1))][:1]:
            raise InputError(f"kernel must return a chance between 0 and 1; got {value:g}.")
        if not np.allclose(forth, back, atol=1e-5):
            raise InputError("kernel must be symmetric: kernel(a, b) = kernel(b, a).")


@partial(jax.jit, static_argnums=range(1, 7))
def _sample(
    key: PRNGKeyArray,
    vertices: int,
    dimensions: int,
    pairs: int,
    features: int,
    outputs: int,
    training: int,
) -> tuple[tuple[Array, Array], dict[str, Array]]:
    def normal(name: str, *shape: int) -> Array:
        return jax.random.normal(stream(key, name), shape)

    if pairs == vertices * (vertices - 1) // 2:
        low, high = (ends.astype("int32") for ends in jnp.triu_indices(vertices, 1))
        distinct = jnp.ones(pairs)
    else:  # drawn with replacement, so that the shape is fixed; a repeat gets no weight
        limits = np.array([[vertices], [vertices - 1]], np.int32)
        first, step = jax.random.randint(stream(key, "pairs"), (2, pairs), 0, limits, "int32")
        second = (first + 1 + step) % vertices
        low, high = jnp.minimum(first, second), jnp.maximum(first, second)
        order, distinct = sort_pairs(low, high)
        low, high = low[order], high[order]
    modes = len(_FREQUENCIES)
    amplitudes = normal("positions", 2 * modes, vertices, dimensions) / math.sqrt(modes)
    directions = normal("targets", dimensions, outputs)
    projection, noise = jnp.split(normal("features", dimensions + vertices, features), [dimensions])
    return both_ways(low, high), dict(
        distinct=distinct.astype(float),
        thresholds=jax.random.uniform(stream(key, "edges"), (pairs,), minval=1e-7),
        amplitudes=amplitudes,
        start=amplitudes[:modes].sum(0),
        projection=projection / math.sqrt(dimensions),
        noise=noise,
        directions=directions / jnp.linalg.norm(directions, axis=0, keepdims=True),
        train=training_mask(key, vertices, training),
    )
