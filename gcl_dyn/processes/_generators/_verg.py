"""The vertex-edge random graph of latent positions that move."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..._arrays import (
    Scalar,
    check_time,
    checked_key,
    hyperparameter,
    namespace,
    stream,
    to_device,
    traced,
)
from ..._errors import InputError, choice, count, number
from ...graphs import Frame, Topology
from .._base import AbstractProcess, Index, Outline, progress
from .._checks import even_times, require_room
from .._ode import Orbit
from .._pairs import sort_pairs
from .._random import normal, uniform
from ._synthetic import ranks, synthetic_frame, training_count, undirected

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
        self.kernel = kernel if callable(kernel) else KERNELS[choice("kernel", kernel, KERNELS)]
        self.edges = choice("edges", edges, ("soft", "binary", "expected"))
        self.reach = hyperparameter("reach", reach, positive=True)
        self.speed, self.noise = hyperparameter("speed", speed), hyperparameter("noise", noise)
        training = training_count(vertices, train)
        self.outline = Outline(
            tuple(even_times(0, number("horizon", horizon, positive=True), pieces)),
            features,
            classes or 1,
            classes > 0,
            continuous=edges != "binary",
            varying=("x", "phi", "y"),
            splits=("test",) if training < vertices else (),
            steps=math.ceil(horizon / pieces),
        )

        low, high, distinct = _candidates(key, vertices, pairs)
        shapes = dict(
            edges=(pairs,),
            positions=(2 * len(_FREQUENCIES), *shape),
            targets=(dimensions, self.outputs),
            features=(dimensions + vertices, features),
        )
        draws = _shaped(**{name: uniform(key, name, *shapes[name]) for name in shapes})
        trains = ranks(uniform(key, "split", vertices)) < training
        draws["distinct"], draws["train"] = (to_device(a.astype(float)) for a in (distinct, trains))
        if positions is not None:
            draws["start"] = _checked_positions(positions, shape)
        self.topology, self.draws = undirected(low, high, vertices), draws
        if callable(kernel):
            _check_kernel(kernel, draws["start"], self.reach, (low, high))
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
        check_time("t", t, self.outline.breakpoints)
        return self._positions(self.piece_at(t), jnp.asarray(t, float))

    def frame(self, piece: Index, t: Scalar) -> Frame:
        draws, z = self.draws, self._positions(piece, t)
        linked = self._positions(piece, self.span(piece)[0]) if self.edges == "binary" else z
        draw, topology = draws["thresholds"], self.topology
        ends = topology.senders[: len(draw)], topology.receivers[: len(draw)]
        phi = _chances(self.kernel, linked / self.reach, *ends)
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
            validation=jnp.zeros_like(draws["train"]),
        )

    def _positions(self, piece: Index, t: Scalar) -> Positions:
        if self.orbit is not None:
            return self.orbit(piece, progress(self, piece, t))
        angles = self.speed * t.astype(self.speed.dtype) * _FREQUENCIES.astype(self.speed.dtype)
        waves = jnp.concatenate([jnp.cos(angles) - 1, jnp.sin(angles)])
        return self.draws["start"] + jnp.tensordot(waves, self.draws["amplitudes"], 1)


def _scaled(motion: Callable, speed: Scalar, piece: Index, t: Scalar, z: Positions) -> Positions:
    return speed * motion(t, z)


def _chances(kernel: Kernel, z: Positions, senders: Array, receivers: Array) -> Array:
    return jax.vmap(kernel)(z[senders], z[receivers]).astype(z.dtype)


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
def _both_orders(kernel: Kernel, z: Positions, reach: Scalar, ends: tuple[Any, Any]) -> Array:
    return jnp.stack([_chances(kernel, z / reach, *order) for order in (ends, ends[::-1])])


def _check_kernel(kernel: Kernel, z: Positions, reach: Scalar, ends: tuple[Any, Any]) -> None:
    chances = _both_orders(kernel, z, reach, ends)
    if chances.ndim != 2:
        raise InputError(f"kernel must return one number; got shape {chances.shape[2:]}.")
    if not traced(chances):
        forth, back = np.asarray(chances)
        for value in forth[~((forth >= 0) & (forth <= 1))][:1]:
            raise InputError(f"kernel must return a chance between 0 and 1; got {value:g}.")
        if not np.allclose(forth, back, atol=1e-5):
            raise InputError("kernel must be symmetric: kernel(a, b) = kernel(b, a).")


def _candidates(key: PRNGKeyArray, vertices: int, pairs: int) -> tuple[Any, Any, Any]:
    """Sorted pairs, and which are no repeat. They are drawn with replacement to fix the shape."""
    if pairs == vertices * (vertices - 1) // 2:
        low, high = np.array(np.triu_indices(vertices, 1), np.int32)
        return low, high, np.ones(pairs, bool)
    limits = np.array([[vertices], [vertices - 1]], np.int32)
    drawn = jax.random.randint(stream(checked_key(key), "pairs"), (2, pairs), 0, limits, "int32")
    xp = namespace(drawn)
    first, step = xp.asarray(drawn)
    second = (first + 1 + step) % vertices
    low, high = xp.minimum(first, second), xp.maximum(first, second)
    order, distinct = sort_pairs(low, high)
    return low[order], high[order], distinct


@jax.jit
def _shaped(edges: Array, positions: Array, targets: Array, features: Array) -> dict[str, Array]:
    """Give the uniform draws of each stream their distribution."""
    modes, dimensions = len(_FREQUENCIES), len(targets)
    amplitudes, directions = normal(positions) / math.sqrt(modes), normal(targets)
    projection, noise = jnp.split(normal(features), [dimensions])
    least = edges.dtype.type(1e-7)
    return dict(
        thresholds=edges * (1 - least) + least,
        amplitudes=amplitudes,
        start=amplitudes[:modes].sum(0),
        projection=projection / math.sqrt(dimensions),
        noise=noise,
        directions=directions / jnp.linalg.norm(directions, axis=0, keepdims=True),
    )
