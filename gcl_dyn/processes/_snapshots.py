"""A path through observed snapshots."""

import dataclasses
import zipfile
from collections.abc import Sequence
from os import PathLike
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse
from jaxtyping import Array, Bool

from .._arrays import Scalar, to_device, traced
from .._errors import InputError, increasing, require_memory
from .._sorting import changes, grouped, pair_codes, sort_order
from ..graphs import (
    EDGE_FIELDS,
    FIELDS,
    SPLITS,
    VERTEX_FIELDS,
    Frame,
    Topology,
    check_arrays,
    graph_fields,
    stored_features,
)
from ._base import AbstractProcess, Clock, Index, Outline, progress
from ._checks import holds

_REQUIRED = ("t", "x", "y", "senders", "receivers")
_OPTIONAL = ("phi", "edge_x", "present", *SPLITS)


class Snapshots(AbstractProcess):
    """K snapshots at the times `t`, joined by `"hold"` or `"linear"` interpolation.

    Arrays are those of `gcl_dyn.graph`, with a first axis of K if they change with time. Under
    `hold` the last snapshot lasts as long as the one before it, and a lone one lasts 1. Under
    `linear` the path ends at the last time; it reads the next snapshot, so it cannot forecast.

    Times far from 0, such as years or Unix times, would blur in float32. They are counted from
    the first one, which is kept as `outline.clock.origin`.
    """

    topology: Topology
    outline: Outline = eqx.field(static=True)
    constant: dict[str, Any]
    changing: dict[str, Array]

    def __init__(
        self,
        t: Any,
        x: Any,
        y: Any,
        senders: Any,
        receivers: Any,
        *,
        phi: Any = None,
        edge_x: Any = None,
        present: Any = None,
        train: Any = None,
        validation: Any = None,
        test: Any = None,
        interpolation: str = "hold",
        clock: Clock = Clock(),  # noqa: B008 (frozen)
    ) -> None:
        hold = holds(interpolation)
        times = increasing("t", t, 1 if hold else 2)
        given = dict(x=x, y=y, phi=phi, edge_x=edge_x, present=present)
        given |= dict(train=train, validation=validation, test=test)
        arrays = check_arrays(senders, receivers, given, len(times))
        if traced([arrays[name] for name in ("y", *SPLITS)]):
            raise InputError("Snapshots needs concrete labels and masks; use FromFunction instead.")
        self.topology = Topology(
            arrays.pop("senders"), arrays.pop("receivers"), arrays["x"].shape[-2]
        )

        classes = arrays["y"].dtype.kind == "i"
        outputs = int(arrays["y"].max()) + 1 if classes else arrays["y"].shape[-1]
        arrays["y"], arrays["labelled"] = _fill_labels(arrays["y"], classes)
        for name in SPLITS:
            arrays[name] = arrays[name] * arrays["labelled"]
        if not arrays["train"].any():
            raise InputError("No vertex has a training label: check y and train.")

        ranks = dict(x=2, edge_x=2, y=1 if classes else 2)
        self.constant, self.changing = {}, {}
        for name, array in arrays.items():
            stacked = array.ndim > ranks.get(name, 1)
            if stacked and not traced(array) and all(np.array_equal(a, array[0]) for a in array):
                array, stacked = array[0], False
            if name == "x" and not stacked:
                array = stored_features(array)
            elif not (name == "y" and classes):
                array = to_device(array if array.dtype.kind in "fb" else array.astype(float))
            (self.changing if stacked else self.constant)[name] = jax.device_put(array)

        if abs(times[0]) > max(np.ptp(times), 32 * min(np.diff(times), default=1)):
            clock = dataclasses.replace(clock, origin=clock.origin + float(times[0]))
            times = times - times[0]
        if hold:
            times = np.append(times, times[-1] + (times[-1] - times[-2] if len(times) > 1 else 1))
        self.outline = Outline(
            tuple(times),
            arrays["x"].shape[-1],
            outputs,
            classes,
            hold=hold,
            continuous=not hold,
            varying=tuple(name for name in FIELDS if name in self.changing),
            splits=tuple(name for name in SPLITS[1:] if arrays[name].any()),
            clock=clock,
        )

    @staticmethod
    def load(path: str | PathLike[str], interpolation: str = "hold") -> Snapshots:
        """Read an `.npz` file whose arrays are named like the arguments of `Snapshots`."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                arrays: dict[str, Any] = dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read {path} as an npz file: {error}") from None
        for name in sorted(set(arrays) - {*_REQUIRED, *_OPTIONAL}):
            known = ", ".join(_REQUIRED + _OPTIONAL)
            raise InputError(f"{path} has the unknown array {name!r}; the names are {known}.")
        for name in _REQUIRED:
            if name not in arrays:
                raise InputError(f"{path} lacks the array {name!r}.")
        holds(interpolation)  # not the file's fault
        try:
            return Snapshots(**arrays, interpolation=interpolation)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @staticmethod
    def from_graphs(
        graphs: Sequence[jraph.GraphsTuple], t: Any = None, interpolation: str = "hold"
    ) -> Snapshots:
        """Snapshots from graphs made by `gcl_dyn.graph`, at the times `t` (0, 1, ... by default).

        Vertex i is the same vertex in every graph, and is absent from a graph with fewer. The
        candidate edges are those of all the graphs.
        """
        if len(graphs) == 0:
            raise InputError("graphs is empty; give at least one.")
        fields = [graph_fields(graph) for graph in graphs]
        for name in ("x", "y", "edge_x"):
            if len(shapes := {graph[name].shape[1:] for graph in fields}) > 1:
                raise InputError(f"The graphs differ in the width of {name}: {sorted(shapes)}.")
        vertices = max(graph["x"].shape[0] for graph in fields)
        (senders, receivers), slots = _candidate_edges(fields, vertices)
        features, edge_features = (fields[0][name].shape[1] for name in ("x", "edge_x"))
        numbers = vertices * features + len(senders) * (1 + edge_features)
        require_memory(20 * len(graphs) * numbers, f"Stacking {len(graphs):,} snapshots")
        arrays = {}
        for names, size, positions in (
            (VERTEX_FIELDS, vertices, [np.arange(graph["x"].shape[0]) for graph in fields]),
            (EDGE_FIELDS, len(senders), slots),
        ):
            for name in names:
                arrays[name] = _stack(name, [graph[name] for graph in fields], positions, size)
        times = np.arange(len(graphs)) if t is None else t
        return Snapshots(
            times, senders=senders, receivers=receivers, interpolation=interpolation, **arrays
        )

    def frame(self, piece: Index, t: Scalar) -> Frame:
        now = self._snapshot(piece)
        if not self.outline.hold:
            following = self._snapshot(piece + 1)
            # A label that is missing at one end fades by its weight, and keeps its value.
            following["y"] = jnp.where(following["labelled"][:, None] > 0, following["y"], now["y"])
            s = progress(self, piece, t).astype(now["phi"].dtype)
            now |= {name: (1 - s) * now[name] + s * following[name] for name in self.changing}
        del now["labelled"]
        return Frame(**now)

    def training_vertices(self) -> Bool[np.ndarray, " vertices"]:
        return np.atleast_2d((self.constant | self.changing)["train"]).sum(0) > 0

    def _snapshot(self, index: Index) -> dict[str, Any]:
        fields = self.constant | {name: array[index] for name, array in self.changing.items()}
        if self.outline.classes:
            fields["y"] = jax.nn.one_hot(fields["y"], self.outputs, dtype=bool)
        return jax.tree.map(lambda a: a.astype(float) if a.dtype == bool else a, fields)


def _fill_gaps(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give each unknown (snapshot, item) the item's next known value, or else its last one."""
    if known.all() or not values.size:
        return values
    steps = np.arange(len(known))[:, None]
    following = np.minimum.accumulate(np.where(known, steps, len(known))[::-1])[::-1]
    source = np.where(following < len(known), following, np.where(known, steps, 0).max(0))
    return values[source, np.arange(known.shape[1])]


def _fill_labels(y: np.ndarray, classes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Labels without gaps, so that one which appears changes its weight alone; and the gaps."""
    labelled: Any = y >= 0 if classes else ~np.isnan(y).any(-1)
    if labelled.ndim == 2:
        y = _fill_gaps(y, labelled)
    return (y if classes else np.nan_to_num(y)), labelled


def _candidate_edges(graphs: list[dict[str, Any]], vertices: int) -> tuple[Any, list[np.ndarray]]:
    """Every edge once (a parallel edge as often as any graph repeats it), and each one's slot."""
    codes = [pair_codes(g["senders"], g["receivers"], vertices, directed=True) for g in graphs]
    repeats = [np.empty_like(own) for own in codes]
    for own, repeat in zip(codes, repeats, strict=True):
        order, place = sort_order(own), np.arange(len(own))
        repeat[order] = place - np.maximum.accumulate(place * changes(own[order]))
    room = 1 + max(repeat.max(initial=0) for repeat in repeats)
    edges, _, slots = grouped(np.concatenate(codes) * room + np.concatenate(repeats))
    return np.divmod(edges // room, vertices), np.split(slots, np.cumsum([*map(len, codes)])[:-1])


def _stack(name: str, arrays: list[Any], positions: list[np.ndarray], size: int) -> np.ndarray:
    """Stack one field over the common universe. What is absent keeps its nearest features."""
    arrays = [array.toarray() if scipy.sparse.issparse(array) else array for array in arrays]
    dtype = np.result_type(*arrays)
    missing = 0 if name != "y" else -1 if dtype.kind == "i" else np.nan
    stacked = np.full((len(arrays), size, *arrays[0].shape[1:]), missing, dtype)
    known = np.zeros(stacked.shape[:2], bool)
    for k, (array, at) in enumerate(zip(arrays, positions, strict=True)):
        stacked[k, at], known[k, at] = array, True
    return stacked if name in ("phi", "present") else _fill_gaps(stacked, known)
