"""Static data, shown one task at a time. A scenario only says which task each target is in."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from ..._arrays import Scalar, to_device
from ..._errors import InputError, flag, require_memory
from ...graphs import SPLITS, Frame, Graphs, Pairs, Topology, stored_features
from .._base import AbstractProcess, Index, Outline
from ._labelled import Labelled
from ._scaling import Scaling
from ._splits import split_masks


class Plan(NamedTuple):
    """Each target's `task` (-1 drops it), and the `strata` that a random split divides alike.

    `order` is the data's classes as they arrive. `random` says that the tasks depend on the key.
    """

    task: Int[np.ndarray, " targets"]
    tasks: int
    strata: Int[np.ndarray, " targets"]
    outputs: int | None
    order: Int[np.ndarray, " classes"] | None = None
    random: bool = False
    head: int | None = None
    classes_at_once: int | None = None


class AbstractTasks(AbstractProcess):
    """Task k lasts from k to k + 1, and only its own targets have labels then.

    `task` is each target's task. `target_ids` and `vertex_ids` map back to the data's numbering.
    `scaling` does to new features what `normalise` did to these.
    """

    topology: Topology
    outline: Outline = eqx.field(static=True)
    whole: Frame
    task: Int[Array, " targets"]
    target_ids: Int[Array, " targets"]
    vertex_ids: Int[Array, " vertices"]
    order: Int[Array, " classes"] | None
    scaling: Scaling
    between: bool = eqx.field(static=True)
    future: bool = eqx.field(static=True)

    def _arrange(
        self,
        data: Labelled,
        plan: Plan,
        split: str | Sequence[float],
        between: bool,
        future: bool,
        normalise: str,
        key: PRNGKeyArray | None,
    ) -> None:
        self.between, self.future = flag("between", between), flag("future", future)
        if data.level == "graph" and (between or future):
            raise InputError("between and future apply to one graph; no edge joins two of a list.")
        if future and not between:
            raise InputError("future needs between=True: later tasks are seen along those edges.")
        fields, task = data.fields, plan.task
        if data.level == "vertex":
            task = np.where(fields["present"] > 0, task, -1)
        targets = np.flatnonzero(task >= 0)
        known = data.known[targets]
        y = _rows(data.y[targets], known, plan.outputs)
        masks = split_masks(data, plan.strata, split, key)
        masks = {name: mask[targets] * known for name, mask in masks.items()}
        if not masks["train"].any():
            raise InputError(f"No {data.level} has a training label: check the labels and split.")

        self.topology, vertices, edges, joins = _topology(data, task, between, plan.random)
        starts = np.where(masks["train"] > 0, task[targets], plan.tasks)
        first = _vertices_of(self.topology, starts == starts.min())
        arrays = masks | dict(y=y, present=fields["present"][vertices] > 0)
        arrays["phi"] = fields["phi"][edges] * joins
        arrays["edge_x"] = np.where(joins[:, None], fields["edge_x"][edges], 0)
        x = fields["x"][vertices]
        self.scaling = Scaling.of(x, normalise, first)
        self.whole = Frame(
            x=stored_features(self.scaling(x)),
            **{name: to_device(array.astype(float)) for name, array in arrays.items()},
        )
        order = plan.order
        if data.names is not None:
            order = data.names if order is None else data.names[order]
        self.task, self.target_ids, self.vertex_ids, self.order = jax.tree.map(
            lambda ids: to_device(ids.astype(np.int32)),
            (task[targets], targets, vertices, order),
        )
        disjoint = not between and data.level != "edge"
        shown = () if future else ("phi", "present") if data.level == "edge" else ("present",)
        self.outline = Outline(
            tuple(range(plan.tasks + 1)),
            fields["x"].shape[1],
            y.shape[1],
            classes=plan.outputs is not None,
            hold=True,
            varying=shown if disjoint else (*shown, "train"),
            splits=tuple(name for name in SPLITS[1:] if masks[name].any()),
            disjoint=disjoint,
            head=plan.head,
            classes_at_once=plan.classes_at_once,
        )

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return self.test_frame(piece, piece)

    def test_frame(self, task: Index, after: Index) -> Frame:
        """With edges `between` tasks, an old task is tested on the graph as it is now."""
        frame, targets, own = self.whole, self.topology.targets, self.task == task
        if not self.outline.disjoint:
            frame = frame.replace(**{k: own * mask for k, mask in frame.select(SPLITS).items()})
        if self.future:
            return frame
        shown = self.task <= jnp.maximum(task, after) if self.between else own
        if isinstance(targets, Graphs):
            shown = shown[targets.owner]
        elif isinstance(targets, Pairs):
            frame = frame.replace(phi=shown * frame.phi)
            nobody = jnp.zeros_like(frame.present, bool)
            shown = nobody.at[targets.senders].max(shown).at[targets.receivers].max(shown)
        return frame.replace(present=jnp.where(shown, frame.present, 0))

    def training_vertices(self) -> Bool[np.ndarray, " vertices"] | None:
        return np.asarray(self.whole.train) > 0 if self.topology.targets is None else None


def _rows(y: np.ndarray, known: Bool[np.ndarray, " targets"], classes: int | None) -> np.ndarray:
    """The rows of a frame's `y`, which are 0 where there is no label."""
    if classes is None:
        return np.where(known[:, None], y, 0)
    require_memory(17 * len(y) * classes, f"{len(y):,} labels of {classes:,} classes")
    return y[:, None] == np.arange(classes)


def _topology(
    data: Labelled, task: np.ndarray, between: bool, random: bool
) -> tuple[Topology, np.ndarray, np.ndarray, np.ndarray]:
    """What is in some task: its topology, vertices and edges, and which of those edges count."""
    senders, receivers, kept = data.fields["senders"], data.fields["receivers"], task >= 0
    if data.level == "edge":
        ends, size, edges = (senders[kept], receivers[kept]), data.fields["x"].shape[0], kept.sum()
        topology = Topology(*ends, size, Pairs(*ends, np.arange(edges), size))
        return topology, np.arange(size), np.flatnonzero(kept), np.ones(edges, bool)
    home = task if data.sizes is None else np.repeat(task, data.sizes[0])
    vertices, position = np.flatnonzero(home >= 0), np.cumsum(home >= 0, dtype=np.int32) - 1
    inside = (home[senders] >= 0) & (home[receivers] >= 0)
    joins = inside & (between | (home[senders] == home[receivers]))
    # Where the key decides which edges are cut, they stay as weightless loops to keep the shapes.
    edges = np.flatnonzero(inside if random else joins)
    ends = position[senders[edges]], position[np.where(joins, receivers, senders)[edges]]
    graphs = None if data.sizes is None else Graphs(*data.sizes[:, kept], len(vertices))  # pyright: ignore
    return Topology(*ends, len(vertices), graphs), vertices, edges, joins[edges]


def _vertices_of(topology: Topology, chosen: np.ndarray) -> Bool[np.ndarray, " vertices"]:
    targets = topology.targets
    if isinstance(targets, Pairs):
        ends = [np.asarray(end)[chosen] for end in (targets.senders, targets.receivers)]
        return np.isin(np.arange(topology.vertices), ends)
    return chosen if targets is None else chosen[np.asarray(targets.owner)]
