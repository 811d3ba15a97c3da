"""Whether a process, a model, costs and a quadrature fit together."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._arrays import traced
from .._errors import InputError
from ..graphs import FIELDS, Frame, dense
from ..models import AbstractConvolution, Model, call
from ..processes import AbstractProcess, checked_process
from ._cost import Cost
from ._quadrature import Quadrature

_RANGES = dict.fromkeys(FIELDS, (-np.inf, np.inf)) | dict(
    phi=(0, np.inf), present=(0, 1), train=(0, 1)
)


def first_frame(process: AbstractProcess) -> Frame:
    return process.frame(jnp.int32(0), jnp.asarray(process.t0))


def _first_outputs(process: AbstractProcess, model: Model) -> tuple[Frame, Any]:
    frame = first_frame(process)
    if isinstance(model, AbstractConvolution) and len(model.first_layer) != frame.x.shape[1]:
        raise InputError(
            f"The model takes {len(model.first_layer)} features, but the process has "
            f"{frame.x.shape[1]}. Build it with process.features."
        )
    if isinstance(model, AbstractConvolution) and model.level != (level := process.topology.level):
        head = dict(vertex="no head", edge="models.EdgeHead", graph="models.GraphHead")[level]
        raise InputError(
            f"The model predicts for each {model.level}, but the process has a label for each "
            f"{level}. Use {head}."
        )
    try:
        fields = dense(frame.x), frame.phi, frame.edge_x, frame.present
        return frame, call(model, process.topology, *fields)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The model fails on a graph with nodes {frame.x.shape} and edges "
            f"{(len(frame.phi), 1 + frame.edge_x.shape[1])}: {error}"
        ) from error


@eqx.filter_jit  # only to remember the answer
def first_outputs(process: AbstractProcess, model: Model) -> tuple[Frame, Any]:
    """The shapes of a frame and of the model's outputs on it. It raises if they do not fit."""
    return eqx.filter_eval_shape(_first_outputs, process, model)


def check_parts(process: Any, model: Any, costs: tuple[Any, ...]) -> Frame:
    """Check that the parts fit, by their shapes. Returns the shapes of a frame."""
    checked_process(process)
    parameters = jax.tree.leaves(eqx.filter(model, eqx.is_inexact_array))
    if not callable(model) or not parameters:
        raise InputError("model must be an eqx.Module with weights that can be called on a graph.")
    if not traced(parameters) and not all(np.isfinite(leaf).all() for leaf in parameters):
        raise InputError("The model's initial weights must be finite.")
    frame, outputs = first_outputs(process, model)
    if getattr(outputs, "shape", None) != frame.y.shape:
        raise InputError(
            f"The model must give outputs of shape {frame.y.shape}, one row for each "
            f"{process.topology.level}; got "
            f"{getattr(outputs, 'shape', type(outputs).__name__)}. Build it with process.outputs."
        )
    for cost in costs:
        if not isinstance(cost, Cost):
            raise InputError(f"A cost must be a gcl_dyn.Cost; got {type(cost).__name__}.")
        if cost.loss == "cross-entropy" and not process.outline.classes:
            raise InputError(
                "loss is 'cross-entropy', but the targets are real numbers. Use 'squared', or "
                "give integer classes in y."
            )
    return frame


def validity(frame: Frame, varying: tuple[str, ...]) -> dict[str, Array]:
    fields = {k: v for k, v in frame.select(varying).items() if eqx.is_array(v)}
    # The slack lets a weight that is 0 or 1 up to rounding pass.
    valid = {k: (v >= _RANGES[k][0] - 1e-5) & (v < _RANGES[k][1] + 1e-5) for k, v in fields.items()}
    return {k: (v & jnp.isfinite(fields[k])).all() for k, v in valid.items()}


def check_quadrature(process: AbstractProcess, panels: Any) -> None:
    fits = isinstance(panels, Quadrature)
    if fits and not traced(panels):
        starts, ends, pieces = jax.device_get((panels.starts, panels.ends, panels.pieces))
        cuts = np.append(starts[np.diff(pieces, prepend=-1) > 0], ends[-1])
        fits = np.array_equal(cuts.astype("float32"), process.breakpoints.astype("float32"))
        fits &= (panels.nodes == 1) == process.outline.hold
    if not fits:
        raise InputError(
            "quadrature must be made for this process, by Quadrature.of(process, ...)."
        )


def check_nodes(times: np.ndarray, valid: dict[str, np.ndarray]) -> None:
    for name, good in valid.items():
        for t in times[~good][:1]:
            low, high = _RANGES[name]
            raise InputError(
                f"The process's {name} at t = {t:g} must be finite and within [{low:g}, {high:g}]."
            )
