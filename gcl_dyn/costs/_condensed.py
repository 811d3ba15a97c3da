"""Replay memories of made-up vertices. Today's task is learnt from its own, like the old ones."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._arrays import Scalar, divide, hyperparameter, key_or_default, stream
from .._errors import InputError, count
from ._copies import TreeCopies
from ._lottery import Lottery
from ._memory import AbstractReplay, Offer, members, offered, priorities
from ._scene import Scene
from ._selection import depth

_RESIDUALS = 512  # of today's vertices, from which the noise is drawn


class Centres(AbstractReplay):
    """`per_class` k-means centres of each class's rows of `Â^hops x`, replayed with noise.

    At each descent step every centre gains `noise` times the residual of a random vertex of
    today's task from its own centre. So the memory is a small fitted random process, in which old
    classes are as spread out as new ones, and no residual outlives its task. `hops` defaults to
    the model's depth. `iterations` counts Lloyd's steps.
    """

    per_class: int = eqx.field(static=True)
    hops: int | None = eqx.field(static=True)
    iterations: int = eqx.field(static=True)
    noise: Scalar
    strength: Scalar
    key: PRNGKeyArray

    def __init__(
        self,
        per_class: int = 10,
        hops: int | None = None,
        *,
        noise: Any = 1.0,
        iterations: int = 10,
        strength: Any = 1.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        self.per_class, self.iterations = (
            count("per_class", per_class),
            count("iterations", iterations),
        )
        self.hops = None if hops is None else count("hops", hops, 0)
        self.noise = hyperparameter("noise", noise)
        self.strength, self.key = hyperparameter("strength", strength), key_or_default(key)

    @property
    def condenses(self) -> bool:
        return True

    def offer(self, scene: Scene, start: Scalar, end: Scalar, key: PRNGKeyArray) -> Offer:
        classes, shares = _members(scene, "Centres")
        points, size = scene.propagated(depth(scene, self.hops)), self.per_class
        share, stratum = shares.sum(0), shares.argmax(0)
        slots = jnp.arange(len(classes) * size)[None]

        def lloyd(cluster: Int[Array, " vertices"], _: None) -> tuple[Array, tuple]:
            weights = jnp.where(cluster[:, None] == slots, share[:, None], 0)
            mass = weights.sum(0)
            centres = divide(points.sums(weights), mass[:, None])
            far = (centres**2).sum(1)[None] - 2 * (points @ centres.T)
            own = (slots // size == stratum[:, None]) & (mass[None] > 0)
            return jnp.where(own, far, jnp.inf).argmin(1).astype("int32"), (cluster, centres, mass)

        # Dealing each class's vertices round gives even clusters; in many dimensions, starting
        # from single vertices leaves most of them alone.
        dealt = stratum * size + (jnp.cumsum(shares > 0, 1) * (shares > 0)).sum(0) % size
        found = jax.lax.scan(lloyd, dealt.astype("int32"), length=self.iterations)[1]
        cluster, centres, mass = (history[-1] for history in found)

        drawn = Lottery(share).draw(_RESIDUALS, stream(key, "residuals"))[0]
        residuals = (points.rows(drawn) - centres[cluster[drawn]]) * (share[drawn] > 0)[:, None]
        noise = self.noise.astype(mass.dtype) * residuals
        return _offer(scene, classes, centres, mass.reshape(-1, size), start, end, key, noise)


class CaT(AbstractReplay):
    """Condense and train (Liu, Qiu and Huang, ICDM 2023): `per_class` fitted vertices a class.

    They start as rows of `Â^hops x`. Each of `steps` Adam steps draws an untrained encoder of this
    `width`, and brings their mean code nearer to that of their class.
    """

    per_class: int = eqx.field(static=True)
    hops: int = eqx.field(static=True)
    steps: int = eqx.field(static=True)
    width: int = eqx.field(static=True)
    learning_rate: Scalar
    strength: Scalar
    key: PRNGKeyArray

    def __init__(
        self,
        per_class: int = 10,
        hops: int = 1,
        *,
        steps: int = 200,
        width: int = 128,
        learning_rate: Any = 1e-3,
        strength: Any = 1.0,
        key: PRNGKeyArray | None = None,
    ) -> None:
        self.per_class, self.hops = count("per_class", per_class), count("hops", hops, 0)
        self.steps, self.width = count("steps", steps, 0), count("width", width)
        self.learning_rate = hyperparameter("learning_rate", learning_rate)
        self.strength, self.key = hyperparameter("strength", strength), key_or_default(key)

    @property
    def condenses(self) -> bool:
        return True

    def offer(self, scene: Scene, start: Scalar, end: Scalar, key: PRNGKeyArray) -> Offer:
        classes, shares = _members(scene, "CaT")
        points, mass = scene.propagated(self.hops), shares.sum(1, keepdims=True)
        luck = jnp.pad(priorities(shares, stream(key, "start")), ((0, 0), (0, self.per_class)))
        luck, chosen = jax.lax.top_k(luck, self.per_class)
        used = (luck > 0).astype(mass.dtype)
        within = divide(used, used.sum(1, keepdims=True))
        optimizer = optax.adam(self.learning_rate.astype(mass.dtype))

        def mismatch(x: Float[Array, "classes rows features"], encoder: Array) -> Scalar:
            real = divide(shares, mass) @ _code(points @ encoder)
            gaps = real - (within[..., None] * _code(x @ encoder)).sum(1)
            return (mass * gaps**2).sum()

        def step(state: tuple, key: PRNGKeyArray) -> tuple[tuple, None]:
            x, moments = state
            encoder = jax.random.uniform(key, (x.shape[-1], self.width), x.dtype, -1, 1)
            updates, moments = optimizer.update(jax.grad(mismatch)(x, encoder), moments)
            return (x + updates, moments), None

        x = points.rows(jnp.where(luck > 0, chosen, 0))
        keys = jax.random.split(stream(key, "encoders"), self.steps)
        x = jax.lax.scan(step, (x, optimizer.init(x)), keys)[0][0]
        return _offer(scene, classes, jax.lax.collapse(x, 0, 2), mass * within, start, end, key)


def _code(z: Array) -> Array:
    h = jax.nn.relu(z)
    return h * jax.lax.rsqrt((h**2).sum(-1, keepdims=True) + 1e-12)


def _members(scene: Scene, name: str) -> tuple[Array, Array]:
    if scene.topology.level != "vertex" or not scene.outline.classes:
        raise InputError(f"{name} condenses classes of vertices. Use Balanced for other targets.")
    return members(scene, True)


def _offer(
    scene: Scene,
    classes: Array,
    x: Float[Array, "rows features"],
    share: Float[Array, "classes slots"],
    start: Scalar,
    end: Scalar,
    key: PRNGKeyArray,
    residuals: Array | None = None,
) -> Offer:
    copies = TreeCopies.made_up(x, scene.frame.edge_x.shape[1])
    y = jax.nn.one_hot(classes.repeat(share.shape[1]), scene.outline.outputs, dtype=x.dtype)
    rows = offered(copies, y, share, priorities(share * (end - start), key), start, end)
    return Offer(classes, rows, share.sum(1), jnp.zeros_like(share[:, 0]), residuals)
