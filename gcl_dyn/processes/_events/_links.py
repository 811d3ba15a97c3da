"""Predicting, from a stream of events so far, which pairs meet next, and how."""

import dataclasses
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ... import metrics
from ..._arrays import Scalar, to_device
from ..._errors import InputError, choice, count, flag, number, require_memory
from ..._sorting import Ints, distinct, pair_codes
from ...graphs import FIELDS, Frame, Pairs, Topology, joining
from .._base import AbstractProcess, Index, Outline
from .._random import generator
from ._process import Events
from ._rivals import Contacts, runs, upcoming
from ._stream import EventStream
from ._windows import cut


class _AbstractLinks(AbstractProcess):
    """Piece k shows the graph of `events` after window k, and its targets lie in window k + 1.

    `task` is each target's piece. `age` counts the windows from the last in which its pair met to
    that piece, or is -1. Every target trains, so a learner is scored with `Solution.forecast`.
    """

    topology: Topology
    outline: Outline = eqx.field(static=True)
    events: Events
    task: Int[Array, " targets"]
    age: Int[Array, " targets"]
    y: Float[Array, "targets outputs"]

    def _aim(
        self,
        events: Events,
        contacts: Contacts,
        targets: Int[np.ndarray, "3 targets"],
        y: Float[np.ndarray, "targets outputs"],
        negatives: int = 0,
    ) -> None:
        """`targets` lists pieces, senders and receivers. `y` is two classes, or one number."""
        task, senders, receivers = targets
        graph, vertices = jax.device_get(events.topology), events.topology.vertices
        code = partial(pair_codes, vertices=vertices, directed=events.directed)
        span = events.pieces + 1
        met = distinct(code(*contacts[:2]) * span + contacts.window, np.array([-1]))
        now = code(senders, receivers) * span + task
        age = now - met[np.searchsorted(met, now, "right") - 1]
        age = np.where(age <= task, age, -1)
        # That a pair has a candidate edge at all would give away that it meets some day.
        edge = joining((graph.senders, graph.receivers), (senders, receivers))
        pairs = Pairs(senders, receivers, np.where(age >= 0, edge, -1), vertices, negatives)
        self.topology = eqx.tree_at(
            lambda topology: topology.targets, events.topology, pairs, is_leaf=lambda a: a is None
        )
        self.events, self.y = events, to_device(y.astype(float))
        self.task, self.age = jax.device_put((task.astype(np.int32), age.astype(np.int32)))
        varying, classes = {*events.outline.varying, "train"} - {"y"}, y.shape[1] == 2
        self.outline = dataclasses.replace(
            events.outline,
            outputs=y.shape[1],
            classes=classes,
            varying=tuple(name for name in FIELDS if name in varying),
            classes_at_once=2 if classes else None,
        )

    @property
    def vertex_ids(self) -> np.ndarray:
        """Your own id of each vertex."""
        return self.events.vertex_ids

    def frame(self, piece: Index, t: Scalar) -> Frame:
        train = (self.task == piece).astype(self.y.dtype)
        held_out = dict.fromkeys(("validation", "test"), jnp.zeros_like(train))
        return self.events.frame(piece, t).replace(y=self.y, train=train, **held_out)


class Links(_AbstractLinks):
    """Link prediction: the distinct pairs that meet in the next window are class 1.

    Each is followed by `negatives` distinct rivals of class 0, which share its source and whose
    destination that source does not meet in that window. `rivals` are `"random"` vertices, or
    `"historical"` ones: the source's past partners, as far as they go. Unless `directed`, a pair's
    source is that of its first event in the window.

    All ends are present in the piece. A link with a newcomer, or with too few vertices for its
    rivals, is no target. The other arguments shape the graph, as in `Events`.
    """

    def __init__(
        self,
        stream: EventStream,
        window: float | str | None = None,
        *,
        negatives: int = 10,
        rivals: str = "random",
        mode: str = "cumulative",
        half_life: float | str | None = None,
        weights: str = "log",
        directed: bool = False,
        time_encoding: int = 0,
        structural: bool | None = None,
        scale: bool = True,
        key: PRNGKeyArray,
    ) -> None:
        negatives = count("negatives", negatives)
        historical = choice("rivals", rivals, ("random", "historical")) == "historical"
        seed = int(generator(key, "rival").integers(2**63))
        shape = dict(mode=mode, half_life=half_life, weights=weights, directed=directed)
        shape |= dict(time_encoding=time_encoding, structural=structural, scale=scale)
        events, contacts = _graph(stream, window, shape)
        vertices = events.topology.vertices
        pairs = pair_codes(*contacts[:2], vertices, directed)
        links = len(distinct(pairs * (events.pieces + 1) + contacts.window))
        require_memory(200 * links * (1 + negatives), f"{links:,} links with {negatives:,} rivals")
        firsts = contacts.firsts(vertices, directed)

        found: list[Ints] = [np.zeros((3, 0), int)]
        for piece, present, ahead in upcoming(events, contacts):
            past = firsts.pick(slice(historical * np.searchsorted(firsts.window, piece, "right")))
            draws = np.random.default_rng([seed, piece])
            sources, ends = runs(present, ahead, past, negatives, directed, draws)
            found += [np.stack(np.broadcast_arrays(piece, sources[:, None], ends)).reshape(3, -1)]
        targets = np.hstack(found)
        if not targets.size:
            raise InputError(
                "No link joins two vertices of an earlier window and has enough others for its "
                f"{negatives:,} rivals. Shorten the window, or lower negatives."
            )
        true = np.arange(targets.shape[1]) % (1 + negatives) == 0
        self._aim(events, contacts, targets, np.stack([~true, true], axis=1), negatives)

    def edge_bank(self, windows: int | None = None, metric: str = "mrr") -> Float[Array, " pieces"]:
        """Each piece's score for predicting just the pairs that have met before; NaN without links.

        `windows` limits the memory to that many of the latest. Compare with `Solution.forecast`.
        """
        memory = self.pieces if windows is None else min(count("windows", windows), self.pieces)
        return _edge_bank(self, np.array(memory, np.int32), metrics.chosen(metric, True, True))


class LinkLabels(_AbstractLinks):
    """Edge classification over time: each event of the next window is a target.

    Its class is 1 if that `column` of its `edge_x` is above `threshold`, as a positive rating is;
    with `regression` the target is the value itself. The values of past events stay in the graph.
    Both ends are present in the piece. The other arguments are those of `Links`.
    """

    def __init__(
        self,
        stream: EventStream,
        window: float | str | None = None,
        *,
        column: int = 0,
        threshold: float = 0.0,
        regression: bool = False,
        mode: str = "cumulative",
        half_life: float | str | None = None,
        weights: str = "log",
        directed: bool = False,
        time_encoding: int = 0,
        structural: bool | None = None,
        scale: bool = True,
    ) -> None:
        threshold = number("threshold", threshold, -np.inf)
        if flag("regression", regression) and threshold != 0:
            raise InputError("threshold makes classes, but regression is true; give one of them.")
        shape = dict(mode=mode, half_life=half_life, weights=weights, directed=directed)
        shape |= dict(time_encoding=time_encoding, structural=structural, scale=scale)
        events, contacts = _graph(stream, window, shape)
        if count("column", column, 0) >= (width := stream.edge_x.shape[1]):
            raise InputError(f"column is {column}, but the events have {width} edge features.")
        found = [np.stack(ahead) for _, _, ahead in upcoming(events, contacts)]
        if not found:
            raise InputError(
                "No event joins two vertices of an earlier window. Shorten the window."
            )
        senders, receivers, windows, rows = np.hstack(found)
        y = stream.edge_x[rows, column, None]
        y = y if regression else np.hstack([y <= threshold, y > threshold])
        self._aim(events, contacts, np.stack([windows - 1, senders, receivers]), y)


def _graph(stream: EventStream, window: Any, shape: dict[str, Any]) -> tuple[Events, Contacts]:
    events = Events(stream, window, target="activity", split=(1, 0, 0), **shape)
    return events, Contacts.of(stream, cut(stream, window)[0])


@eqx.filter_jit
def _edge_bank(links: Links, memory: Int[np.ndarray, ""], metric: str) -> Float[Array, " pieces"]:
    score, y = metrics.scorer(metric, links.topology.targets.negatives), links.y  # pyright: ignore
    remembered = (links.age >= 0) & (links.age < memory)
    outputs = jnp.stack([~remembered, remembered], axis=1).astype(y.dtype)
    return jax.lax.map(
        lambda piece: score(outputs, y, (links.task == piece).astype(y.dtype)),
        jnp.arange(links.pieces),
    )
