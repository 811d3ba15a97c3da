"""A contextual stochastic block model that drifts."""

import math
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..._arrays import Scalar, hyperparameter, namespace, to_device
from ..._errors import InputError, count, number
from ...graphs import Frame, Topology
from .._base import AbstractProcess, Index, Outline
from .._checks import require_room
from .._random import normal, uniform
from ._synthetic import ranks, synthetic_frame, training_count, undirected


class DriftingSBM(AbstractProcess):
    """Classes that show in both features and edges, with four independent sources of drift.

    At t = 0 every vertex is present, the mean degree is `degree`, a share `homophily` of the
    edges lies within a class, and features are unit noise around class means of length
    `separation`. Each drift turns an angle at its rate, in radians per unit of time:

    - `feature_drift` rotates the class means.
    - `edge_drift` fades half of the edges out, and as many class-blind ones in, by half a turn.
    - `vertex_drift` fades half of the vertices out and back in, each at its own pace.
    - `concept_drift` blends each label into the next class, each at its own pace.

    A rate of 0 switches its source off and leaves the others as they were. `train` is the share
    of vertices that train, and `validation` that to choose settings on; the rest are for testing.
    Sampling takes time and memory in proportion to the edges, whose number is the same for any key.
    """

    topology: Topology
    outline: Outline = eqx.field(static=True)
    draws: dict[str, Array]
    separation: Scalar
    feature_drift: Scalar
    edge_drift: Scalar
    vertex_drift: Scalar
    concept_drift: Scalar

    def __init__(
        self,
        vertices: int = 200,
        horizon: float = 10.0,
        *,
        features: int = 16,
        classes: int = 4,
        degree: float = 8.0,
        homophily: Any = 0.8,
        separation: Any = 1.5,
        feature_drift: Any = 0.15,
        edge_drift: Any = 0.15,
        vertex_drift: Any = 0.15,
        concept_drift: Any = 0.05,
        train: float = 0.5,
        validation: float = 0.0,
        key: PRNGKeyArray,
    ) -> None:
        if count("vertices", vertices) < 2 * count("classes", classes, 2):
            raise InputError(
                f"vertices must be at least twice classes ({classes}); got {vertices}."
            )
        pairs = round(vertices * number("degree", degree, 0, vertices - 1) / 2)
        training = training_count(vertices, train)
        require_room(vertices, 3 * pairs, count("features", features, 2) + classes)
        validating = round(vertices * number("validation", validation, 0, 1 - train + 1e-9))
        validating = min(validating, vertices - training)
        held_out = dict(validation=validating, test=vertices - training - validating)
        homophily = hyperparameter("homophily", homophily, 0, 1)
        self.topology = _edges(key, homophily, vertices, classes, pairs)

        leaving, concept, split = uniform(key, "vertices", 3, vertices)
        xp, rank, slot = namespace(split), ranks(split), np.tile(np.arange(pairs * 3 // 2), 2)
        draws = dict(
            phi=slot < pairs,
            turned_phi=(slot < pairs - pairs // 2) | (slot >= pairs),
            vertex_pace=xp.where(leaving < 0.5, 0.5 + 2 * leaving, 0),
            concept_pace=0.5 + concept,
            train=rank < training,
            validation=(training <= rank) & (rank < training + validating),
        )
        noise = uniform(key, "features", vertices + 2 * classes, features)
        self.draws = _features(noise, classes) | {
            name: to_device(array.astype(float)) for name, array in draws.items()
        }
        self.separation = hyperparameter("separation", separation)
        self.feature_drift = hyperparameter("feature_drift", feature_drift, -np.inf)
        self.edge_drift = hyperparameter("edge_drift", edge_drift, -np.inf)
        self.vertex_drift = hyperparameter("vertex_drift", vertex_drift, -np.inf)
        self.concept_drift = hyperparameter("concept_drift", concept_drift, -np.inf)
        self.outline = Outline(
            (0.0, number("horizon", horizon, positive=True)),
            features,
            classes,
            classes=True,
            continuous=True,
            varying=("x", "phi", "present", "y"),
            splits=tuple(name for name, size in held_out.items() if size),
            steps=math.ceil(horizon),
        )

    def frame(self, piece: Index, t: Scalar) -> Frame:
        draws, t = self.draws, t.astype(self.separation.dtype)
        label = jax.nn.one_hot(np.arange(len(draws["noise"])) % self.outputs, self.outputs)
        label = label.astype(t.dtype)
        angle = self.feature_drift * t
        means = jnp.cos(angle) * draws["means"] + jnp.sin(angle) * draws["turned_means"]
        turnover = _faded(self.edge_drift * t)
        blend = _faded(self.concept_drift * t * draws["concept_pace"])[:, None]
        return synthetic_frame(
            x=draws["noise"] + self.separation * label @ means,
            y=(1 - blend) * label + blend * jnp.roll(label, 1, axis=1),
            phi=(1 - turnover) * draws["phi"] + turnover * draws["turned_phi"],
            present=1 - _faded(self.vertex_drift * t * draws["vertex_pace"]),
            train=draws["train"],
            validation=draws["validation"],
        )


def _faded(angle: Float[Array, "..."]) -> Float[Array, "..."]:
    return jnp.sin(angle / 2) ** 2


def _edges(
    key: PRNGKeyArray, homophily: Scalar, vertices: int, classes: int, pairs: int
) -> Topology:
    """Vertex v is in class v % classes. Half of the pairs stay, half fade out, and more fade in."""
    first, within, shift, member = uniform(key, "edges", 4, pairs * 3 // 2)
    xp, senders = namespace(first, homophily), _below(first, vertices)
    within = within < xp.where(np.arange(len(first)) < pairs, homophily, 1 / classes)
    target = (senders + xp.where(within, 0, 1 + _below(shift, classes - 1))) % classes
    size = (vertices - target + classes - 1) // classes
    other = (senders // classes + 1 + _below(member, size - 1)) % size
    receivers = target + classes * xp.where(within, other, _below(member, size))
    return undirected(senders, receivers, vertices)


def _below(drawn: Any, limit: Any) -> Any:
    """A uniform integer below `limit`."""
    xp = namespace(drawn, limit)
    return xp.minimum((drawn * xp.asarray(limit, drawn.dtype)).astype("int32"), limit - 1)


@partial(jax.jit, static_argnums=1)
def _features(drawn: Float[Array, "rows features"], classes: int) -> dict[str, Array]:
    """Noise for each vertex, and two orthogonal unit vectors for each class."""
    noise, means, turned = jnp.split(normal(drawn), len(drawn) - np.array([2, 1]) * classes)
    means = means / jnp.linalg.norm(means, axis=1, keepdims=True)
    turned = turned - means * (means * turned).sum(1, keepdims=True)
    turned = turned / jnp.linalg.norm(turned, axis=1, keepdims=True)
    return dict(noise=noise, means=means, turned_means=turned)
