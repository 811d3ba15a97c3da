"""The ways to cut static data into tasks: by class, by domain, by time, or not sharply at all."""

from collections.abc import Sequence
from typing import ClassVar

import equinox as eqx
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from ..._errors import InputError, choice, count, increasing, number
from .._checks import MOST_PIECES
from .._random import generator
from ._base import AbstractTasks, Plan
from ._labelled import Column, Data, Labelled, Labels, labelled

_SPLIT = (0.6, 0.2, 0.2)


class _AbstractClassTasks(AbstractTasks):
    identified: eqx.AbstractClassVar[bool]

    def __init__(
        self,
        data: Data,
        classes_per_task: int = 2,
        split: str | Sequence[float] = _SPLIT,
        *,
        order: str | Sequence[int] = "label",
        left_over: str = "drop",
        between: bool = False,
        future: bool = False,
        normalise: str = "none",
        edge_y: Labels | None = None,
        key: PRNGKeyArray | None = None,
    ) -> None:
        found, plan = _by_class(labelled(data, edge_y), classes_per_task, order, left_over, key)
        plan = plan._replace(head=plan.classes_at_once if self.identified else None)
        self._arrange(found, plan, split, between, future, normalise, key)


class ClassIncremental(_AbstractClassTasks):
    """Tasks of `classes_per_task` classes each. A target chooses among all classes seen so far.

    - `data`: one graph with labels on its vertices, or a list of graphs with `y` in `globals`.
    - `edge_y`: labels on the graph's edges instead. It is an array, a key of `globals`, or a column
      of `edge_x`, which then leaves the inputs.
    - `split`: `"public"` for the data's own masks, or the fractions of each class that go to
      training, validation and testing, drawn with `key`.
    - `order`: `"label"`, `"random"`, or a list of the classes to use. Output c is `self.order[c]`.
    - `left_over`: `"drop"` the last classes if they do not fill a task, or `"keep"` them as one.
    - `between`: earlier tasks stay in the graph, without their labels. Otherwise a task is the
      subgraph of its classes, in training and in testing. With `future`, later tasks are there too.
    - `normalise`: `"rows"` gives each vertex's features norm 1, and `"standard"` standardises each
      column by the first task's training data. Sparse features are scaled but not centred.

    What has no label is in no task, and is dropped.
    """

    identified: ClassVar[bool] = False


class TaskIncremental(_AbstractClassTasks):
    """`ClassIncremental`, but a target's task is known: it chooses among that task's classes."""

    identified: ClassVar[bool] = True


class DomainIncremental(AbstractTasks):
    """Tasks that share their labels, while the data change.

    `domains` has a number for each target, and the tasks follow in rising order of it. It is a
    list, a key of `globals`, or a column of the targets' features, which then leaves the inputs.
    Without it the tasks are those of `ClassIncremental`, and a label is its class's place in its
    task. With `regression`, `edge_y` holds real numbers. The rest is as in `ClassIncremental`.
    """

    def __init__(
        self,
        data: Data,
        domains: Column | None = None,
        split: str | Sequence[float] = _SPLIT,
        *,
        classes_per_task: int = 2,
        order: str | Sequence[int] = "label",
        left_over: str = "drop",
        between: bool = False,
        future: bool = False,
        normalise: str = "none",
        edge_y: Labels | None = None,
        regression: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> None:
        found = labelled(data, edge_y, regression)
        if domains is None:
            width = count("classes_per_task", classes_per_task, 2)
            found, plan = _by_class(found, width, order, left_over, key)
            found = found.replace(y=np.where(found.y >= 0, found.y % width, -1))
            plan = plan._replace(outputs=width)
        else:
            if (classes_per_task, str(order), left_over) != (2, "label", "drop"):
                raise InputError("classes_per_task, order and left_over apply without domains.")
            values, found = found.take("domains", _beside(edge_y, "domains", domains))
            names, task = np.unique(values, return_inverse=True)
            plan = _by_value(found, task, _pieces("domains", len(names)))
        self._arrange(found, plan, split, between, future, normalise, key)


class TimeIncremental(AbstractTasks):
    """Tasks in order of time. One graph grows, unless `between` is false.

    - `tasks`: how many, of about equal size; or the times at which the later ones start.
    - `times`: a number for each target, given as `domains` is to `DomainIncremental`. By default
      it is the order in which they are stored. Equal times fall in one task.

    `split` divides each task. The rest is as in `DomainIncremental`.
    """

    def __init__(
        self,
        data: Data,
        tasks: int | Sequence[float] = 5,
        split: str | Sequence[float] = _SPLIT,
        *,
        times: Column | None = None,
        between: bool | None = None,
        future: bool = False,
        normalise: str = "none",
        edge_y: Labels | None = None,
        regression: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> None:
        found = labelled(data, edge_y, regression)
        times = found.units() if times is None else _beside(edge_y, "times", times)
        times, found = found.take("times", times)
        if np.ndim(tasks) == 0:
            tasks = _pieces("tasks", tasks)
            starts = np.sort(times)[np.arange(1, tasks) * len(times) // tasks]
        else:
            starts = increasing("tasks", tasks)
        task = np.searchsorted(starts, times, "right")
        for empty in np.flatnonzero(np.bincount(task, None, len(starts) + 1) == 0)[:1]:
            raise InputError(
                f"tasks leaves task {empty} empty: there are {len(np.unique(times)):,} distinct "
                f"times, from {times.min():.15g} to {times.max():.15g}. Give fewer tasks, or the "
                "times at which they start."
            )
        plan = _by_value(found, task, len(starts) + 1)
        self._arrange(found, plan, split, _growing(found, between), future, normalise, key)


class ClassStream(AbstractTasks):
    """No task boundaries: classes fade in and out over many short `pieces`.

    Each target is in one piece, drawn with `key`. A class rises and falls linearly, and `overlap`
    classes are under way at once. One graph grows, unless `between` is false. The rest is as in
    `ClassIncremental`.
    """

    def __init__(
        self,
        data: Data,
        pieces: int = 50,
        split: str | Sequence[float] = _SPLIT,
        *,
        overlap: float = 2.0,
        order: str | Sequence[int] = "label",
        between: bool | None = None,
        future: bool = False,
        normalise: str = "none",
        edge_y: Labels | None = None,
        key: PRNGKeyArray | None = None,
    ) -> None:
        found, plan = _by_class(labelled(data, edge_y), 1, order, "keep", key)
        classes, pieces = plan.tasks, _pieces("pieces", pieces)
        reach = number("overlap", overlap, 0, 2 * classes, positive=True) / 2
        offsets = generator(key, "stream").triangular(-reach, 0, reach, len(found.y))
        # Class c peaks at c + 1/2, and what would fall outside the stream is reflected into it.
        times = classes - np.abs(classes - np.abs(found.y + 0.5 + offsets[found.units()]))
        task = np.minimum(times * pieces / classes, pieces - 1).astype(int)
        plan = plan._replace(
            task=np.where(found.y >= 0, task, -1),
            tasks=pieces,
            random=True,
            classes_at_once=min(classes, int(np.ceil(2 * reach + classes / pieces))),
        )
        self._arrange(found, plan, split, _growing(found, between), future, normalise, key)


def _by_class(
    data: Labelled, width: int, order: str | Sequence[int], left_over: str, key: PRNGKeyArray | None
) -> tuple[Labelled, Plan]:
    """The data with their classes numbered as they arrive, and tasks of `width` classes."""
    if data.classes is None:
        raise InputError("Tasks by class need integer classes as labels; these are real numbers.")
    width, named = count("classes_per_task", width), isinstance(order, str)
    random = named and choice("order", order, ("label", "random")) == "random"
    classes = np.arange(data.classes) if named else np.asarray(order)
    valid = classes.ndim == 1 and classes.dtype.kind in "iu"
    if not (valid and len(np.intersect1d(classes, np.arange(data.classes))) == len(classes)):
        raise InputError(
            "order must be 'label', 'random' or a list of distinct classes from 0 to "
            f"{data.classes - 1}; got {order!r}."
        )
    if len(classes) == 0:
        raise InputError(f"No {data.level} has a label. Labels on edges are given as edge_y.")
    if len(classes) < width:
        holder = "the data have" if named else "order has"
        raise InputError(f"classes_per_task is {width}, but {holder} {len(classes)}.")
    if choice("left_over", left_over, ("drop", "keep")) == "drop":
        classes = classes[: len(classes) // width * width]
    if random:  # after the drop, so that every key keeps the same data
        classes = generator(key, "order").permutation(classes)
    place = np.full(data.classes + 1, -1)  # the label -1 takes the spare entry
    place[classes] = np.arange(len(classes))
    y, tasks = place[data.y], -(-len(classes) // width)
    plan = Plan(y // width, tasks, y, len(classes), classes, random, classes_at_once=width)
    return data.replace(y=y), plan


def _by_value(data: Labelled, task: Int[np.ndarray, " targets"], tasks: int) -> Plan:
    """Tasks that owe nothing to the labels, and so are split without regard to class."""
    strata = np.where(data.known, task, -1)
    return Plan(task, tasks, strata, data.classes, classes_at_once=data.classes)


def _beside(edge_y: Labels | None, name: str, column: Column) -> Column:
    """Columns are counted as the user sees them, before that of the labels is removed."""
    if not (isinstance(edge_y, int | np.integer) and isinstance(column, int | np.integer)):
        return column
    if column == edge_y:
        raise InputError(f"{name} and edge_y are both column {column}; they must differ.")
    return column - 1 if column > edge_y else column


def _growing(data: Labelled, between: bool | None) -> bool:
    return data.level != "graph" if between is None else between


def _pieces(name: str, value: object) -> int:
    if (pieces := count(name, value)) > MOST_PIECES:
        raise InputError(f"{name} gives {pieces:,} pieces; the limit is {MOST_PIECES:,}.")
    return pieces
