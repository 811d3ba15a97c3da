"""A static graph cut into a sequence of tasks."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from .._arrays import Scalar, checked_key, host_generator, to_device
from .._errors import InputError, count, number
from ..graphs import SPLITS, Frame, Topology, graph_fields, stored_features
from ._base import AbstractProcess, Index, Outline


class ClassIncremental(AbstractProcess):
    """Tasks of `classes_per_task` classes each, in label order; task k lasts from k to k + 1.

    A task is the subgraph induced by its classes, in training and in testing. Left-over classes
    and unlabelled vertices are dropped; `vertex_ids` maps back to the graph's own numbering.
    `split` is `"public"` for the graph's own masks, or the fractions of each class that go to
    training, validation and testing, drawn with `key`.
    """

    topology: Topology
    outline: Outline = eqx.field(static=True)
    whole: Frame
    task: Int[Array, " vertices"]
    vertex_ids: Int[Array, " vertices"]

    def __init__(
        self,
        graph: jraph.GraphsTuple,
        classes_per_task: int = 2,
        split: str | Sequence[float] = (0.6, 0.2, 0.2),
        *,
        key: PRNGKeyArray | None = None,
    ) -> None:
        fields = graph_fields(graph)
        labels = fields["y"]
        if labels.ndim != 1:
            raise InputError("Class-incremental tasks need integer classes in y.")
        tasks = (int(labels.max()) + 1) // count("classes_per_task", classes_per_task)
        if tasks == 0:
            raise InputError(
                f"classes_per_task is {classes_per_task}, but the graph has {labels.max() + 1}."
            )
        outputs = tasks * classes_per_task
        kept = np.flatnonzero((labels >= 0) & (labels < outputs) & (fields["present"] > 0))
        task, position = np.full((2, len(labels)), -1, np.int32)
        task[kept], position[kept] = labels[kept] // classes_per_task, np.arange(len(kept))
        senders, receivers = fields["senders"], fields["receivers"]
        inside = (task[senders] == task[receivers]) & (task[senders] >= 0)
        masks = _split(fields, split, key)
        x = fields["x"].tocsr() if scipy.sparse.issparse(fields["x"]) else fields["x"]
        arrays = dict(y=labels[kept, None] == np.arange(outputs), present=np.ones(len(kept)))
        arrays |= dict(phi=fields["phi"][inside], edge_x=fields["edge_x"][inside])
        arrays |= {name: mask[kept] for name, mask in masks.items()}

        self.topology = Topology(position[senders[inside]], position[receivers[inside]], len(kept))
        self.whole = Frame(
            x=stored_features(x[kept]),
            **{name: to_device(array.astype(float)) for name, array in arrays.items()},
        )
        self.task, self.vertex_ids = jax.device_put((task[kept], kept.astype(np.int32)))
        self.outline = Outline(
            tuple(range(tasks + 1)),
            x.shape[1],
            outputs,
            classes=True,
            hold=True,
            varying=("present",),
            splits=tuple(name for name in SPLITS[1:] if arrays[name].any()),
            disjoint=True,
        )

    def frame(self, piece: Index, t: Scalar) -> Frame:
        return self.whole.replace(present=jnp.where(self.task == piece, self.whole.present, 0))

    def training_vertices(self) -> Bool[np.ndarray, " vertices"]:
        return np.asarray(self.whole.train) > 0


def _split(
    fields: dict[str, np.ndarray], split: str | Sequence[float], key: PRNGKeyArray | None
) -> dict[str, np.ndarray]:
    if isinstance(split, str) and split == "public":
        if not fields["test"].any():
            raise InputError("split is 'public', but the graph has none; give three fractions.")
        return {name: fields[name] for name in SPLITS}
    if np.shape(split) != (3,) or not np.isclose(sum(number("split", f, 0, 1) for f in split), 1):
        raise InputError(f"split must be 'public' or three fractions that sum to 1; got {split!r}.")
    number("split[0]", split[0], positive=True)
    if key is None:
        raise InputError("A random split needs a key.")
    labels = fields["y"]
    # One draw per vertex, so that no class's split depends on another class.
    draws = host_generator(checked_key(key), "split").random(len(labels))
    part = np.full(len(labels), -1)
    for label in np.unique(labels[labels >= 0]):
        members = np.flatnonzero(labels == label)
        ends = np.maximum(np.round(np.cumsum(np.asarray(split)[:2]) * len(members)), 1)
        part[members] = np.searchsorted(ends, draws[members].argsort().argsort(), side="right")
    return {name: part == i for i, name in enumerate(SPLITS)}
