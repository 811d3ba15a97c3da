"""A stream of events as a process, one window to a piece."""

import json
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from ..._arrays import Scalar, to_device
from ..._errors import InputError, choice, count, flag, number, require_memory
from ...graphs import FIELDS, SPLITS, Features, Frame, Topology, dense, stored_features
from .._base import AbstractProcess, Index, Outline
from .._checks import split_ends
from .._random import generator
from ._history import History, by_pair, edge_history, observed_history, vertex_history
from ._stream import EventStream, Observations
from ._windows import Grid, cut


class Events(AbstractProcess):
    """Piece k, from t = k to k + 1, shows an `EventStream` as it stood at the end of window k.

    - `window`: a number in the stream's unit (seconds, for dates), or a span such as `"1d"`.
    - `mode`: an edge weighs the sum of its events in the `"window"`, of all so far
      (`"cumulative"`), or of all so far, halved every `half_life` (`"fading"`; one window by
      default, and with `hold=False` the weights also fade within a piece). A removal sets the sum
      to 0. The default is `"cumulative"` if the stream removes anything, or else `"window"`.
    - `weights`: that `"sum"`, its `"log"` (of 1 + sum), or `"binary"`.
    - `directed`: whether an event acts from source to target only.
    - `presence`: a vertex is there once `"seen"`, until it is removed; or only while `"active"`.
    - `time_encoding`: how many frequencies encode the age of an edge's last event in `edge_x`.
    - `structural`: add log(1 + count) of a vertex's events and partners, in the window and so
      far, to its features. By default only data without features get them.
    - `scale`: standardise the stream's features by the vertices of the first window.
    - `target`: the stream's `"labels"`, or else `"activity"`: log(1 + events in the next window).
      The last window then serves only as a target.
    - `split`: the shares of vertices for training, validation and testing, drawn with `key`.

    No later event changes what an earlier piece holds for the vertices that are present. An absent
    vertex and its edges wait with the values they arrive with, so arriving changes presence alone.
    """

    topology: Topology
    outline: Outline = eqx.field(static=True)
    edges: History
    vertices: History
    arrival: Int[Array, " vertices"]
    given: History | Features | None
    labels: History | None
    split: Bool[Array, "3 vertices"]
    kept: Scalar
    # JSON. As an array it survives jit, and other ids compile nothing new.
    names: UInt8[Array, " bytes"]
    weights: str = eqx.field(static=True)
    directed: bool = eqx.field(static=True)
    presence: str = eqx.field(static=True)
    time_encoding: int = eqx.field(static=True)
    structural: bool = eqx.field(static=True)

    def __init__(
        self,
        stream: EventStream,
        window: float | str | None = None,
        *,
        mode: str | None = None,
        half_life: float | str | None = None,
        hold: bool = True,
        weights: str = "sum",
        directed: bool = False,
        presence: str = "seen",
        time_encoding: int = 0,
        structural: bool | None = None,
        scale: bool = True,
        target: str | None = None,
        split: Sequence[float] = (0.6, 0.2, 0.2),
        key: PRNGKeyArray | None = None,
    ) -> None:
        if not isinstance(stream, EventStream):
            raise InputError(
                f"Events needs an EventStream, edges with times; got {type(stream).__name__}."
            )
        grid, clock = cut(stream, window)
        if mode is None:
            mode = "cumulative" if stream.removed.any() else "window"
        fading = choice("mode", mode, ("window", "cumulative", "fading")) == "fading"
        if (not flag("hold", hold) or half_life is not None) and not fading:
            raise InputError(f"half_life and hold apply to mode 'fading', but mode is {mode!r}.")
        life = grid.width if half_life is None else stream.duration("half_life", half_life)
        kept = 0.5 ** (grid.width / number("half_life", life, positive=True))
        kept = max(kept, np.finfo(float).tiny) if fading else float(mode == "cumulative")
        self.weights = choice("weights", weights, ("sum", "log", "binary"))
        self.directed = flag("directed", directed)
        self.presence = choice("presence", presence, ("seen", "active"))
        self.time_encoding = count("time_encoding", time_encoding, 0)
        features = stream.features
        bare = features is None
        self.structural = bare if structural is None else flag("structural", structural)
        if bare and not self.structural:
            raise InputError("structural is false, but the stream has no features of its own.")
        if target is None:
            target = "activity" if stream.labels is None else "labels"
        labels = stream.labels
        if choice("target", target, ("labels", "activity")) == "activity":
            labels = None
            if grid.size < 2:
                raise InputError(
                    "All events fall in one window, so there is no next window's activity to "
                    f"predict. Give a window shorter than {window!r}."
                )
        elif labels is None:
            raise InputError("target is 'labels', but the stream has none; use 'activity'.")

        size = len(stream.ids)
        parts = _split(size, split, key)
        pairs = by_pair(stream, grid, self.directed)
        ends = [pairs.senders, pairs.receivers]
        ends = ends if directed else [np.concatenate(ends), np.concatenate(ends[::-1])]
        width = 1 + stream.edge_x.shape[1] + 2 * time_encoding
        needed = len(ends[0]) * width * jnp.result_type(float).itemsize
        require_memory(needed, f"A graph of {len(ends[0]):,} edges with {width - 1:,} features")
        self.topology = Topology(ends[0], ends[1], size)
        self.edges = edge_history(stream, pairs, grid, kept, fading, time_encoding > 0)
        self.vertices, arrival = vertex_history(stream, pairs, grid)
        self.given = _features(features, arrival, grid, flag("scale", scale))
        self.labels = None if labels is None else observed_history(labels, size, grid)
        if labels is not None:
            parts &= np.bincount(labels.vertices, None, size) > 0
        if not parts[0].any():
            raise InputError("No vertex has a training label: check the labels and split.")
        self.arrival, self.split = jax.device_put((arrival, parts))
        self.kept = to_device(np.float64(kept))
        classes = None if labels is None else stream.classes
        text = json.dumps([stream.ids.tolist(), classes], default=str).encode()
        room = 1 << max(len(text), 32 * size).bit_length()
        self.names = to_device(np.frombuffer(text.ljust(room), np.uint8))

        varying = {"phi", "present"} | ({"edge_x"} if width > 1 else set())
        if self.structural or isinstance(self.given, History):
            varying |= {"x"}
        if labels is None or np.isfinite(labels.times).any():
            varying |= {"y"} if labels is None else {"y", "train"}
        self.outline = Outline(
            tuple(range(grid.size + (labels is not None))),
            4 * self.structural + (0 if features is None else features.values.shape[1]),
            len(classes) if classes else 1 if labels is None else labels.values.shape[1],
            classes=classes is not None,
            hold=hold,
            varying=tuple(name for name in FIELDS if name in varying),
            splits=tuple(name for name, p in zip(SPLITS[1:], parts[1:], strict=True) if p.any()),
            clock=clock,
        )

    @property
    def vertex_ids(self) -> np.ndarray:
        """Your own id of each vertex."""
        return np.array(json.loads(np.asarray(self.names).tobytes())[0])

    @property
    def class_names(self) -> list[Any] | None:
        return json.loads(np.asarray(self.names).tobytes())[1]

    def frame(self, piece: Index, t: Scalar) -> Frame:
        piece, dtype = jnp.asarray(piece, "int32"), self.kept.dtype
        present, shown = self._shown(piece)
        x = [] if self.given is None else [self.given]
        if isinstance(self.given, History):
            x = [self.given.at(shown)[0]["value"]]
        if self.structural:
            x = [jnp.concatenate([*map(dense, x), self._activity(shown)], axis=1)]  # pyright: ignore

        if self.labels is None:
            y, split = self._activity(shown + 1)[:, :1], self.split
        else:
            record = self.labels.at(shown)[0]
            y, split = record["value"], self.split & record["known"][None]
            if self.outline.classes:
                y = (y == np.arange(self.outputs)[None]) & record["known"][:, None]
        phi, edge_x = self._edges(piece, t, shown)
        masks = dict(zip(SPLITS, split.astype(dtype), strict=True))
        return Frame(x[0], y.astype(dtype), phi, edge_x, present.astype(dtype), **masks)  # pyright: ignore

    def training_vertices(self) -> Bool[np.ndarray, " vertices"]:
        return np.asarray(self.split)[0]

    def _shown(self, piece: Index) -> tuple[Bool[Array, " vertices"], Int[Array, " vertices"]]:
        """Who is present, and whose values each shows: today's, its next, or else its last."""
        record, age = self.vertices.at(piece)
        active = self.presence == "active"
        present = record["there"] & (age == 0) if active else record["there"]
        last = piece - age - ~record["there"]
        waiting = jnp.where(record["next"] >= 0, record["next"], last)
        return present, jnp.where(
            present, piece, jnp.where(piece < self.arrival, self.arrival, waiting)
        )

    def _activity(self, window: Int[Array, " vertices"]) -> Float[Array, "vertices 4"]:
        record, age = self.vertices.at(window)
        lasting = np.array([[False, False, True, True]])
        return jnp.log1p(jnp.where(lasting | (age == 0)[:, None], record["counts"], 0))

    def _edges(self, piece: Index, t: Scalar, shown: Array) -> tuple[Array, Array]:
        size, dtype = len(self.edges.starts) - 1, self.kept.dtype
        ends = shown[self.topology.senders[:size]], shown[self.topology.receivers[:size]]
        early, late = jnp.minimum(*ends), jnp.maximum(*ends)
        window = jnp.where(early < piece, early, late)
        record, age = self.edges.at(window)
        age = age.astype(dtype)
        if not self.outline.hold:
            age += jnp.where(window == piece, t - piece, 0).astype(dtype)
        phi = record["weight"] * self.kept**age
        columns = [record.get("x", jnp.zeros((size, 0), dtype))]
        if self.time_encoding:
            # From half a turn a window to half a turn in a thousand, whatever the stream's length.
            frequencies = np.geomspace(np.pi, np.pi / 1000, self.time_encoding, dtype=dtype)
            angles = (age + record["age"])[:, None] * frequencies[None]
            columns += [wave(angles) * self.time_encoding**-0.5 for wave in (jnp.cos, jnp.sin)]
        edge_x = jnp.where((phi > 0)[:, None], jnp.concatenate(columns, axis=1), 0)
        if self.weights != "sum":
            phi = jnp.log1p(phi) if self.weights == "log" else (phi > 0).astype(dtype)
        copies = 1 if self.directed else 2
        return jnp.concatenate([phi] * copies), jnp.concatenate([edge_x] * copies)


def _split(vertices: int, split: Any, key: PRNGKeyArray | None) -> np.ndarray:
    ends, draws = split_ends(split), np.zeros(vertices)
    if ends[0] < 1:
        if key is None:
            raise InputError("A random split needs a key; split=(1, 0, 0) trains on every vertex.")
        # Stratified over each five arrivals: the shares hold at all times, whoever comes later.
        noise = generator(key, "split").random((-(-vertices // 5), 2, 5))
        draws = (noise[:, 0].argsort(1) + noise[:, 1]).ravel()[:vertices] / 5
    return np.searchsorted(ends, draws, side="right") == np.arange(3)[:, None]


def _features(
    table: Observations | None, arrival: np.ndarray, grid: Grid, scale: bool
) -> History | Features | None:
    """A gap takes the vertex's previous value, or else 0."""
    if table is None:
        return None
    values = pd.DataFrame(table.values).groupby(table.vertices).ffill()
    if scale:
        # Each column is scaled by the first window that shows any of it.
        shown = np.maximum(grid.window(table.times), arrival[table.vertices])
        shown = np.where(values.isna(), np.inf, shown[:, None])
        early = values.where(shown == shown.min(0))
        spread = early.std(ddof=0).where(early.max() > early.min(), 1)
        values = (values - early.mean()) / spread
    table = table._replace(values=values.fillna(0).to_numpy())
    if np.isfinite(table.times).any():
        return observed_history(table, len(arrival), grid)
    x = np.zeros((len(arrival), table.values.shape[1]))
    x[table.vertices] = table.values
    return stored_features(x)
