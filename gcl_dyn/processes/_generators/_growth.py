"""Graphs that grow a vertex at a time, and grow denser as they do."""

import math
import random
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..._arrays import Scalar, checked_key, host_generator, hyperparameter, to_device, traced
from ..._errors import InputError, count, number
from ..._sorting import changes
from ...graphs import Frame, Topology
from .._base import AbstractProcess, Index, Outline, progress
from .._checks import even_times, holds, require_room
from .._random import normal, uniform
from ._attachment import Edges, forest_fire, link_counts, preferential
from ._synthetic import ranks, synthetic_frame, training_count, undirected


class _AbstractGrowth(AbstractProcess):
    """Vertices arrive in order, in equal waves, and bring their edges: only `present` varies."""

    topology: Topology
    outline: Outline = eqx.field(static=True)
    whole: Frame

    def frame(self, piece: Index, t: Scalar) -> Frame:
        vertices, dtype = self.topology.vertices, self.whole.present.dtype
        waves = self.pieces + (not self.outline.hold)
        sizes = jnp.asarray(np.ceil(vertices * np.arange(1, waves + 1) / waves), "int32")
        present = (jnp.arange(vertices) < sizes[piece]).astype(dtype)
        if not self.outline.hold:
            share = progress(self, piece, t).astype(dtype)
            present += share * ((jnp.arange(vertices) < sizes[piece + 1]).astype(dtype) - present)
        return self.whole.replace(present=present)


class ForestFire(_AbstractGrowth):
    """The forest fire model of Leskovec, Kleinberg and Faloutsos (2005), made undirected.

    A new vertex links to a uniform old one. From each vertex that it links to, the fire spreads to
    a geometric number of those which that one linked to, with mean `forward / (1 - forward)`, and
    likewise with `backward` to those which linked to it.

    A vertex takes the class of its first link with probability `homophily`, and else a uniform
    one. Features are unit noise around class means of length `separation`. Vertices arrive in
    equal waves, one for each of the `pieces`, at once (`"hold"`) or by fading in (`"linear"`).

    The number of edges is random, with a heavy tail, so shapes depend on the key. Give `capacity`,
    a bound on the undirected edges, to pad them to one shape; a traced key needs it.
    """

    def __init__(
        self,
        vertices: int = 200,
        horizon: float = 10.0,
        *,
        forward: Any = 0.37,
        backward: Any = 0.32,
        capacity: int | None = None,
        features: int = 16,
        classes: int = 4,
        homophily: Any = 0.8,
        separation: Any = 1.5,
        train: float = 0.5,
        pieces: int = 10,
        interpolation: str = "hold",
        key: PRNGKeyArray,
    ) -> None:
        self.outline = _outline(vertices, horizon, features, classes, train, pieces, interpolation)
        capacity = None if capacity is None else count("capacity", capacity, vertices - 1)
        require_room(vertices, 2 * (capacity or vertices), features + classes, 200 * vertices)
        chances = [
            hyperparameter(name, chance, 0, 0.99)
            for name, chance in (("forward", forward), ("backward", backward))
        ]

        def rule(rng: random.Random, forward: float, backward: float) -> Edges:
            return forest_fire(rng, vertices, forward, backward, capacity)

        self.topology, self.whole = _grow(
            key, rule, chances, vertices, capacity, self.outline, homophily, separation, train
        )


class PreferentialAttachment(_AbstractGrowth):
    """Attachment in proportion to degree, with triadic closure, at a chosen densification.

    Edges grow as `vertices ** exponent`, towards a final mean degree of `degree`; each newcomer
    makes at least one. Its first link is preferential. Each later one, with probability `closure`,
    goes to a random neighbour of a random neighbour, and is otherwise preferential too.

    The number of edges does not depend on the key. The other arguments are those of `ForestFire`.
    """

    def __init__(
        self,
        vertices: int = 200,
        horizon: float = 10.0,
        *,
        degree: float = 8.0,
        exponent: float = 1.2,
        closure: Any = 0.5,
        features: int = 16,
        classes: int = 4,
        homophily: Any = 0.8,
        separation: Any = 1.5,
        train: float = 0.5,
        pieces: int = 10,
        interpolation: str = "hold",
        key: PRNGKeyArray,
    ) -> None:
        self.outline = _outline(vertices, horizon, features, classes, train, pieces, interpolation)
        edges = vertices * number("degree", degree, 2, vertices - 1)
        require_room(vertices, edges, features + classes, 200 * vertices)
        counts = link_counts(vertices, degree, number("exponent", exponent, 1, 2))
        chances, total = [hyperparameter("closure", closure, 0, 1)], int(counts.sum())

        def rule(rng: random.Random, closure: float) -> Edges:
            return preferential(rng, counts, closure)

        self.topology, self.whole = _grow(
            key, rule, chances, vertices, total, self.outline, homophily, separation, train
        )


def _outline(
    vertices: int,
    horizon: float,
    features: int,
    classes: int,
    train: float,
    pieces: int,
    interpolation: str,
) -> Outline:
    training, hold = training_count(count("vertices", vertices, 3), train), holds(interpolation)
    return Outline(
        tuple(even_times(0, number("horizon", horizon, positive=True), pieces)),
        count("features", features),
        count("classes", classes, 2),
        classes=True,
        hold=hold,
        continuous=not hold,
        varying=("present",),
        splits=("test",) if training < vertices else (),
        steps=math.ceil(horizon / pieces),
    )


def _grow(
    key: PRNGKeyArray,
    rule: Callable[..., Edges],
    chances: list[Scalar],
    vertices: int,
    capacity: int | None,
    outline: Outline,
    homophily: Any,
    separation: Any,
    train: float,
) -> tuple[Topology, Frame]:
    homophily = hyperparameter("homophily", homophily, 0, 1)
    separation = hyperparameter("separation", separation)

    def on_host(key: Any, homophily: Any, *chances: Any) -> tuple[np.ndarray, np.ndarray]:
        seed = int(host_generator(key, "edges").integers(2**63))
        links = rule(random.Random(seed), *map(float, chances))
        labels = _inherited(host_generator(key, "targets"), links, outline.outputs, homophily)
        return np.pad(links, ((0, (capacity or len(links)) - len(links)), (0, 0))), labels

    arguments = jax.random.key_data(checked_key(key)), homophily, *chances
    if not traced(arguments):
        links, labels = on_host(*arguments)
    elif capacity is None:
        raise InputError("Under jit or vmap the number of edges must be fixed: give capacity.")
    else:
        shapes = [jax.ShapeDtypeStruct(shape, np.int32) for shape in ((capacity, 2), (vertices,))]
        links, labels = jax.pure_callback(on_host, shapes, *arguments, vmap_method="sequential")
    drawn = uniform(key, "features", outline.outputs + vertices, outline.features)
    fields = dict(
        y=labels[:, None] == np.arange(outline.outputs)[None],
        phi=(links[:, 0] != links[:, 1])[None].repeat(2, 0).ravel(),  # the padding is loops
        present=np.ones(vertices),
        train=ranks(uniform(key, "split", vertices)) < training_count(vertices, train),
        validation=np.zeros(vertices),
    )
    fields = {name: array.astype(float) for name, array in fields.items()}
    whole = synthetic_frame(_features(drawn, labels, separation), **fields)
    return undirected(links[:, 0], links[:, 1], vertices), jax.tree.map(to_device, whole)


def _inherited(rng: np.random.Generator, links: Edges, classes: int, homophily: Any) -> np.ndarray:
    first = np.flatnonzero(changes(links[:, 0]))
    labels = rng.integers(classes, size=len(first) + 1).tolist()
    heirs = rng.random(len(first)) < float(homophily)
    for heir, parent in links[first[heirs]].tolist():
        labels[heir] = labels[parent]
    return np.array(labels, np.int32)


@jax.jit
def _features(uniform: Array, labels: Any, separation: Scalar) -> Float[Array, "vertices features"]:
    means, noise = jnp.split(normal(uniform), [len(uniform) - len(labels)])
    return noise + separation * (means / jnp.linalg.norm(means, axis=1, keepdims=True))[labels]
