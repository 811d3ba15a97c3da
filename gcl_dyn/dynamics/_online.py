"""Learning from graphs as they come, with no process known beforehand."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._archive import Arrays, from_arrays, pack, to_arrays, unpack
from .._errors import InputError
from .._files import write
from ..costs import (
    AbstractPenalty,
    AbstractReplay,
    Balanced,
    Cost,
    Memory,
    first_outputs,
    outputs_on,
)
from ..graphs import check_pairs
from ..models import Model
from ..policies import AbstractPolicy, Descent
from ..processes import Labelled, Padded, Room, labelled
from ._advance import Learner, Method
from ._integrator import PRECISION, Integrator
from ._recipe import Recipe
from ._schedule import Segment
from ._stackelberg import Stackelberg
from ._term import GCLTerm


class Online:
    """A learner that is handed one graph at a time, and predicts in between.

    Each graph is a task that lasts one unit of time, and is gone afterwards but for what `replay`
    or `penalty` keeps. It may have any size, and classes never met before. The loop is that of
    `solve`; it compiles again only when a size, or the number of classes, passes a power of two.

    - `model`: a function from the numbers of features and outputs to a model, called again with
      more outputs when new classes need them; or a model, which then limits the classes.
    - `replay`: by default `Balanced()`, unless there is a `penalty` or the cost has no memory.
    - `solver`: by default `Stackelberg()`. The rest is as in `solve`.

    `classes` lists the labels met in training, in the order of the outputs.
    """

    def __init__(
        self,
        model: Model | Callable[[int, int], Model],
        cost: Cost | None = None,
        policy: AbstractPolicy | None = None,
        solver: diffrax.AbstractSolver | None = None,
        *,
        replay: AbstractReplay | None = None,
        penalty: AbstractPenalty | None = None,
        rtol: float = 1e-4,
        atol: float = 1e-6,
        max_steps: int = 4096,
    ) -> None:
        if cost is None:
            cost = Cost(memory="none" if penalty is not None and replay is None else "mean")
        if replay is None and getattr(cost, "memory", "none") != "none":
            if penalty is not None:
                raise InputError(
                    "The cost remembers the past, and only replay can stand in for it here. Give "
                    "replay too, or for the penalty alone Cost(memory='none')."
                )
            replay = Balanced()
        if not callable(model) or isinstance(model, type):
            raise InputError(
                "model must be a model, or a function such as lambda features, outputs: "
                f"GCN(features, [32], outputs, key=key); got {model!r}."
            )
        solver = Stackelberg() if solver is None else solver
        self._make: Any = model
        self._parts: dict[str, Any] = dict(
            cost=cost,
            policy=Descent() if policy is None else policy,
            evaluation=Cost(getattr(cost, "loss", None), "none"),
            replay=replay,
            penalty=penalty,
            integrator=Integrator.of(solver, rtol, atol, max_steps, False),
        )
        self._form: dict[str, Any] = {}  # what every graph must share
        self._room, self._outputs = Room(), 0
        self._model: Model | None = None
        self._learner: Learner | Arrays | None = None  # as arrays when just loaded
        self.classes: Int[np.ndarray, " classes"] = np.zeros(0, int)
        self.tasks = 0

    @property
    def model(self) -> Model:
        if self._model is None:
            raise InputError("Nothing has been learnt yet; call learn first.")
        return self._model

    @property
    def memory(self) -> Memory | None:
        """The replay memory after the last `learn` of this object."""
        return self._learner.memory if isinstance(self._learner, Learner) else None

    def learn(self, data: Any, edge_y: Any = None) -> None:
        """Train on a graph, on its edges' labels `edge_y`, or on a list of labelled graphs.

        Only training labels are read. If this fails, the learner is as it was.
        """
        if edge_y is not None and np.ndim(edge_y) == 0 and not isinstance(edge_y, str):
            raise InputError("edge_y must hold the labels themselves here, and not name a column.")
        found = labelled(data, edge_y)
        form, (y, masks, classes) = self._checked(found), self._targets(found)
        outputs = max(self._outputs, 1 << (y.shape[1] - 1).bit_length(), 2)
        outputs = outputs if form["classes"] else y.shape[1]
        room = self._room.holding(found, len(y))
        fresh = self._built(form["features"], outputs)
        if fresh is self._make:
            outputs = _width(fresh, Padded(found, y, masks, form["classes"], room))
            if y.shape[1] > outputs:
                raise InputError(
                    f"The model has {outputs} outputs, and the labels need {y.shape[1]}. Give a "
                    "function from (features, outputs) to a model, so that it can grow."
                )
        y = np.pad(y, ((0, 0), (0, (outputs - y.shape[1]) * form["classes"])))
        process = Padded(found, y, masks, form["classes"], room)
        model = self._model or fresh
        if self._model is not None and outputs > self._outputs:
            model = _grown(fresh, to_arrays(model))

        recipe = Recipe.of(process, model=model, steps=None, metric=None, **self._parts)
        with jax.default_matmul_precision(PRECISION):
            options: Any = dict(evaluation=recipe.evaluation, replayed=True)
            term = GCLTerm(process, model, recipe.cost, self._parts["policy"], **options)
            method, learner = Method(term, recipe.integrator, recipe.replay, recipe.penalty), None
            if isinstance(self._learner, Learner) and (room, outputs) == (
                self._room,
                self._outputs,
            ):
                learner = self._learner
            learner, model = _learn(method, learner or self._carried(method))
        learner.outcome.check(self.tasks)
        self._form, self._room, self._outputs, self.classes = form, room, outputs, classes
        self._learner, self._model, self.tasks = learner, model, self.tasks + 1

    def predict(
        self, data: Any, *, senders: Any = None, receivers: Any = None
    ) -> Float[np.ndarray, "targets outputs"]:
        """The outputs, with a column for each of `classes`. No label is read.

        A learner of edges predicts for `senders` and `receivers`, or for the graph's edges.
        """
        model, level, pairs = self.model, self._form["level"], None
        found = labelled(_unlabelled(data), None)
        if level == "edge" and found.level == "vertex":
            found = found.replace(y=found.fields["senders"])._replace(level=level)
        self._checked(found, labels=False)
        if senders is not None or receivers is not None:
            if level != "edge":
                raise InputError(f"senders and receivers are for edges; this learns each {level}.")
            pairs = check_pairs(senders, receivers, found.fields["x"].shape[0])
        y = np.zeros((len(found.y if pairs is None else pairs[0]), 1))
        process = Padded(found, y, {}, False, self._room.holding(found, len(y)), pairs)
        with jax.default_matmul_precision(PRECISION):
            outputs = np.asarray(_outputs(model, process))[: len(y)]
        return outputs[:, : len(self.classes)] if self._form["classes"] else outputs

    def classify(self, data: Any, **pairs: Any) -> Int[np.ndarray, " targets"]:
        """The likeliest of the labels met so far."""
        outputs = self.predict(data, **pairs)
        if not self._form["classes"]:
            raise InputError("The targets are real numbers, not classes; use predict.")
        return self.classes[outputs.argmax(1)]

    def save(self, file: str | PathLike[str]) -> None:
        """Write all that has been learnt to an `.npz` file, atomically."""
        arrays = {f"model{name}": array for name, array in to_arrays(self.model).items()}
        state = dict(form=self._form, room=self._room, outputs=self._outputs, tasks=self.tasks)
        content = pack(arrays | self._state(), online=state, classes=self.classes.tolist())
        write(Path(file).parent, {Path(file).name: content})

    def load(self, file: str | PathLike[str]) -> None:
        """Go on from a saved learner. This one must have been made with the same arguments."""
        arrays, header = unpack(Path(file))
        if "online" not in header:
            raise InputError(f"{file} was not written by Online.save.")
        state, names = header["online"], [name for name in arrays if name.startswith("model")]
        weights = {name.removeprefix("model"): arrays.pop(name) for name in names}
        fresh = self._built(state["form"]["features"], state["outputs"])
        self._model, self._learner = from_arrays(fresh, weights, file), arrays
        self._form, self._room, self._outputs = (
            state["form"],
            Room(*state["room"]),
            state["outputs"],
        )
        self.classes, self.tasks = np.array(header["classes"], int), state["tasks"]

    def _built(self, features: int, outputs: int) -> Model:
        if any(map(eqx.is_inexact_array, jax.tree.leaves(self._make))):
            return self._make
        unchanged = self._model is not None and outputs == self._outputs
        return self.model if unchanged else self._make(features, outputs)

    def _checked(self, data: Labelled, labels: bool = True) -> dict[str, Any]:
        form: dict[str, Any] = dict(level=data.level, features=data.fields["x"].shape[1])
        form["edge features"] = data.fields["edge_x"].shape[1]
        if labels:
            form |= {"classes": data.y.ndim == 1, "target columns": list(data.y.shape[1:])}
        for name, value in form.items():
            if (before := self._form.get(name, value)) != value:
                raise InputError(f"The data's {name} is {value!r}, but was {before!r} before.")
        return form

    def _targets(self, data: Labelled) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
        """The rows of y, their weights, and the classes met. A test label is dropped here."""
        y, classes, fields = data.y, self.classes, data.fields
        masks = {name: fields[name] * data.known for name in ("train", "validation")}
        if data.level == "vertex":
            masks["train"] = masks["train"] * (fields["present"] > 0)
        if not masks["train"].any():
            raise InputError(f"No {data.level} has a training label: check y and train.")
        if getattr(self._parts["replay"], "rule", None) != "influence":
            del masks["validation"]
        if y.ndim == 1:
            classes = np.append(classes, np.setdiff1d(y[masks["train"] > 0], classes))
            y = y[:, None] == classes
        read = np.logical_or.reduce(list(masks.values()))
        return np.where(read[:, None], y, 0), masks, classes

    def _state(self) -> Arrays:
        if isinstance(self._learner, Learner):
            return to_arrays(self._learner._replace(weights=None))
        return self._learner or {}

    def _carried(self, method: Method) -> Learner:
        """A learner of the method's sizes, which knows all that the present one does."""
        fresh = eqx.filter_jit(Method.learner)(method)
        if self._learner is None:
            return _grown(fresh, to_arrays(fresh))
        return _grown(fresh, self._state() | {".weights": np.asarray(fresh.weights)})


def _grown(fresh: Any, old: Arrays) -> Any:
    """`fresh`, with each old array in the leading corner of its own."""
    arrays = {name: array.copy() for name, array in to_arrays(fresh).items()}
    for name, array in old.items():
        new = arrays.get(name)
        if (
            new is not None
            and new.ndim == array.ndim
            and all(map(int.__ge__, new.shape, array.shape, strict=True))
        ):
            new[tuple(map(slice, array.shape))] = array
        else:
            arrays[name] = array
    for name in arrays.keys() - old.keys():
        del arrays[name]
    return from_arrays(fresh, arrays, "The learner so far")


def _unlabelled(data: Any) -> Any:
    """A list's graphs need labels, if only blank ones."""
    if not isinstance(data, list):
        return data
    return [
        g._replace(globals=dict(y=np.array([-1]))) if hasattr(g, "globals") else g for g in data
    ]


@eqx.filter_jit
def _outputs(model: Model, process: Padded) -> Float[Array, "targets outputs"]:
    return outputs_on(model, process.topology, process.whole)


def _width(model: Model, process: Padded) -> int:
    return first_outputs(process, model)[1].shape[-1]


@eqx.filter_jit
def _learn(method: Method, learner: Learner) -> tuple[Learner, Model]:
    segment = Segment(jnp.int32(0), jnp.zeros(()), jnp.ones(()), jnp.ones(1))
    learner = method.advance(learner, segment)[0]
    if (memory := learner.memory) is not None:  # every task is learnt from 0 to 1
        rows = replace(memory.rows, start=memory.rows.start - 1, end=memory.rows.end - 1)
        learner = learner._replace(memory=replace(memory, rows=rows))
    return learner, method.term.model(learner.weights)
