"""A path given by the user's own function of time."""

from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse

from .._arrays import Scalar, keep_within, traced
from .._errors import InputError, count, flag, increasing
from ..graphs import FIELDS, SPLITS, Frame, Topology, graph_fields
from ._base import AbstractProcess, Index, Outline


class FromFunction(AbstractProcess):
    """The path `function(t)`, a JAX function from time to a graph made by `gcl_dyn.graph`.

    - `breakpoints`: t0, every time at which the function jumps or has a kink, and T.
    - `classes`: how many there are, if the labels are classes (integers or probabilities).
    - `hold`: promise that the function is constant between breakpoints, which is faster.
    - `steps`: how many discrete steps, or updates of a replay memory, each piece gets by default.

    The senders and receivers must not change: switch an edge off with `phi = 0`. To differentiate
    in the function's parameters, or to change them without compiling again, make it an
    `eqx.Module` or an `eqx.Partial` that holds them.
    """

    function: Callable[[Scalar], jraph.GraphsTuple]
    topology: Topology
    outline: Outline = eqx.field(static=True)

    def __init__(
        self,
        function: Callable[[Scalar], jraph.GraphsTuple],
        breakpoints: Sequence[float],
        *,
        classes: int | None = None,
        hold: bool = False,
        steps: int = 1,
    ) -> None:
        times = increasing("breakpoints", breakpoints, 2)
        samples = np.append(times[0], (times[:-1] + times[1:]) / 2)
        with jax.ensure_compile_time_eval():
            graphs = [graph_fields(function(jnp.asarray(t))) for t in samples]
            if flag("hold", hold):
                for t, graph in zip(times[:-1] + 0.13 * np.diff(times), graphs[1:], strict=True):
                    _check_holds(t, graph_fields(function(jnp.asarray(t))), graph)
        first = graphs[0]
        for t, graph in zip(samples, graphs, strict=True):
            _check_sample(t, graph, first, classes)
        self.function = function
        self.topology = Topology(first["senders"], first["receivers"], first["x"].shape[0])
        self.outline = Outline(
            tuple(times),
            first["x"].shape[1],
            first["y"].shape[1] if classes is None else classes,
            classes is not None,
            hold=hold,
            # SciPy's sparse features cannot depend on a traced time.
            varying=tuple(name for name in FIELDS if not scipy.sparse.issparse(first[name])),
            steps=count("steps", steps),
            splits=tuple(
                name
                for name in SPLITS[1:]
                if any(traced(graph[name]) or graph[name].any() for graph in graphs)
            ),
        )

    def frame(self, piece: Index, t: Scalar) -> Frame:
        # Stay just inside the piece, whichever way the function breaks ties.
        graph = self.function(keep_within(t, *self.span(piece), strictly=True))
        return Frame.of(graph, self.outputs)


def _check_holds(t: float, graph: dict, middle: dict) -> None:
    for name, array in graph.items():
        if not traced([array, middle[name]]) and (abs(array * 1.0 - middle[name]) > 0).sum():
            raise InputError(f"hold is true, but the function's {name} changes after t = {t:g}.")


def _check_sample(t: float, graph: dict, first: dict, classes: int | None) -> None:
    for name, array in graph.items():
        moved = name in ("senders", "receivers") and not traced([array, first[name]])
        if array.shape != first[name].shape or (moved and not np.array_equal(array, first[name])):
            raise InputError(
                f"The function's {name} at t = {t:g} differ from those at the start. Keep all "
                "vertices and candidate edges, and switch them with present and phi."
            )
    y = graph["y"]
    if classes is None and y.ndim == 1:
        raise InputError("The function gives integer labels; pass classes, their number.")
    if classes is not None:
        found = y.shape[1] if y.ndim == 2 else 0 if traced(y) else y.max() + 1
        if found > count("classes", classes) or (y.ndim == 2 and found != classes):
            raise InputError(f"classes is {classes}, but y has {found} at t = {t:g}.")
