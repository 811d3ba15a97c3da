"""Descriptions of a process over time: its size, degrees and homophily, and its Time Curve."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jraph
import numpy as np
import scipy
from jaxtyping import Float

from .._errors import InputError, choice, count, increasing, number, require_memory
from ..graphs import SOURCES, Frame, dense
from ._base import AbstractProcess, Clock
from ._checks import vertex_process
from ._frames import containing, frame_at, label_weights
from ._pairs import host_pairs

Series = Float[np.ndarray, " times"]
Times = int | Sequence[float] | np.ndarray


@dataclasses.dataclass(frozen=True)
class Description:
    """A process at the times `t`. What is undefined, such as a mean over no vertices, is NaN.

    - `vertices`: the summed presence. `edges`: the undirected pairs, without loops.
    - `degree_quantiles`: the least, the three quartiles and the greatest degree.
    - `homophily`: the share of edges within a class, among those with two labels; for real
      targets (`classes` is false), the correlation between the two ends of an edge.
    """

    t: Series
    vertices: Series
    edges: Series
    mean_degree: Series
    degree_quantiles: Float[np.ndarray, "times 5"]
    homophily: Series
    classes: bool
    clock: Clock

    @property
    def densification_exponent(self) -> float:
        """The fitted `a` in `edges ~ vertices ** a`; NaN if the vertices vary by less than 1%."""
        some = (self.vertices > 0) & (self.edges > 0)
        vertices, edges = np.log(self.vertices[some]), np.log(self.edges[some])
        if not some.any() or np.ptp(vertices) < 0.01:
            return np.nan
        return float(np.polyfit(vertices, edges, 1)[0])


@dataclasses.dataclass(frozen=True)
class TimeCurve:
    """A point in the plane for each time in `t`, placed so that similar graphs lie close.

    `explained` is the share of the squared `distances` that the plane keeps.
    """

    t: Series
    points: Float[np.ndarray, "times 2"]
    distances: Float[np.ndarray, "times times"]
    explained: float
    clock: Clock


def describe(
    process: AbstractProcess, times: Times = 50, threshold: float | None = None
) -> Description:
    """Count vertices, edges, degrees and homophily at `times`: a list, or how many at most.

    An edge counts as its weight, up to 1, times the presence of its ends, so that one which is
    fading counts in part. With a `threshold`, any weight above it counts as 1 and the rest as 0.
    """
    t, size = _times(process, times), process.topology.vertices
    threshold = None if threshold is None else number("threshold", threshold)
    low, high, pair = host_pairs(process.topology)
    rows = []
    for frame in _frames(process, t):
        weight, present = np.zeros(len(low)), np.asarray(frame.present, float)
        np.maximum.at(weight, pair, frame.phi)
        weight = np.minimum(weight, 1) if threshold is None else weight > threshold
        weight = weight * (low != high)
        degrees = np.bincount(low, weight * present[high], size)
        degrees = degrees + np.bincount(high, weight * present[low], size)
        weight, quantiles = weight * present[low] * present[high], np.full(5, np.nan)
        if present.any():
            levels = np.linspace(0, 1, 5)
            quantiles = np.quantile(degrees, levels, weights=present, method="inverted_cdf")
        known = np.asarray(label_weights(frame)) > 0
        y, between = np.asarray(frame.y, float), weight * known[low] * known[high]
        homophily = _homophily(y[low], y[high], between, process.outline.classes)
        mean = 2 * weight.sum() / present.sum() if present.any() else np.nan
        rows.append((present.sum(), weight.sum(), mean, quantiles, homophily))
    columns = (np.array(column) for column in zip(*rows, strict=True))
    return Description(t, *columns, classes=process.outline.classes, clock=process.outline.clock)


def time_curve(
    process: AbstractProcess,
    times: Times = 50,
    distance: str | Callable[[jraph.GraphsTuple, jraph.GraphsTuple], float] = "all",
) -> TimeCurve:
    """Embed the graphs at `times` by classical scaling, as in Bach et al. (2016).

    `distance` names a source, whose arrays are compared in the Frobenius norm (for `"edges"`, the
    adjacency matrices); or is `"all"`, for all four, each relative to its root mean square norm;
    or is a function of two graphs.
    """
    t = _times(process, times)
    require_memory(48 * len(t) ** 2, f"The distances between {len(t):,} graphs")
    if callable(distance):
        pairs = zip(*np.triu_indices(len(t), 1), strict=True)
        squares = np.square([distance(process.graph(t[i]), process.graph(t[j])) for i, j in pairs])
        if not np.isfinite(squares).all():
            raise InputError("distance must return one finite number for each two graphs.")
    else:
        every = choice("distance", distance, ("all", *SOURCES)) == "all"
        squares = np.zeros(len(t) * (len(t) - 1) // 2)
        for source in SOURCES if every else [distance]:
            squares += _squared_distances(process, t, source, relative=every)
    squares = scipy.spatial.distance.squareform(squares)
    centring = np.eye(len(t)) - 1 / len(t)
    values, vectors = np.linalg.eigh(np.pad(-centring @ squares @ centring / 2, (0, 1)))
    values, vectors = np.maximum(values[::-1], 0), vectors[:-1, :-3:-1]
    points = vectors * np.sqrt(values[:2]) * np.where(vectors[0] > 0, -1, 1)
    explained = values[:2].sum() / values.sum() if values.any() else 1.0
    return TimeCurve(t, points, np.sqrt(squares), float(explained), process.outline.clock)


def _times(process: AbstractProcess, times: Any) -> np.ndarray:
    t0, t1 = vertex_process(process).t0, process.t1
    if np.ndim(times) > 0:
        t = increasing("times", times)
        if t[0] < t0 or t[-1] > t1:
            raise InputError(f"times must lie in [{t0:g}, {t1:g}]; got {t[0]:g} to {t[-1]:g}.")
        return t
    require_memory(200 * count("times", times, 2), f"{times:,} times")
    if not process.outline.hold:
        return np.linspace(t0, t1, times)
    pieces = np.linspace(0, process.pieces - 1, min(times, process.pieces))
    return process.breakpoints[pieces.round().astype(int)]


def _frames(process: AbstractProcess, times: np.ndarray) -> Iterator[Frame]:
    for piece, t in zip(containing(process.breakpoints, times), times, strict=True):
        yield jax.device_get(frame_at(process, piece, t))


def _homophily(first: np.ndarray, second: np.ndarray, weight: np.ndarray, classes: bool) -> float:
    if not weight.any():
        return np.nan
    weight = weight / weight.sum()
    if classes:
        return weight @ (first * second).sum(1)
    mean = weight @ (first + second) / 2
    first, second = first - mean, second - mean
    variance = weight @ (first**2 + second**2).sum(1) / 2
    return weight @ (first * second).sum(1) / variance if variance > 0 else np.nan


def _squared_distances(
    process: AbstractProcess, t: np.ndarray, source: str, relative: bool
) -> np.ndarray | float:
    name, varying = SOURCES[source][0], process.outline.varying
    if name not in varying and not (source == "edges" and "present" in varying):
        return 0.0
    senders, receivers, pair = host_pairs(process.topology, directed=True)

    def flat(frame: Any) -> np.ndarray:
        if source != "edges":
            return np.ravel(dense(getattr(frame, name)))
        phi = np.bincount(pair, frame.phi, len(senders))
        return phi * frame.present[senders] * frame.present[receivers]

    width = flat(next(_frames(process, t))).size
    require_memory(8 * len(t) * width, f"The {source} at {len(t):,} times")
    rows = np.empty((len(t), width))
    for row, frame in zip(rows, _frames(process, t), strict=True):
        row[:] = flat(frame)
    size = np.vdot(rows, rows) / len(t) if relative else 1
    return scipy.spatial.distance.pdist(rows, "sqeuclidean") / (size or 1)
