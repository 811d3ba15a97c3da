"""Checks on a user's graph arrays, made on the host before anything compiles."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse

from .._arrays import namespace, traced
from .._errors import InputError

SPLITS = ("train", "validation", "test")


def check_arrays(
    senders: Any, receivers: Any, given: dict[str, Any], snapshots: int | None = None
) -> dict[str, Any]:
    """Check shapes and values, and fill in defaults. Traced arrays have only shapes to check.

    With `snapshots`, an array may have that many along a new first axis.
    """
    given = {"senders": senders, "receivers": receivers, **given}
    arrays = {name: _as_array(name, array) for name, array in given.items() if array is not None}
    for name in ("x", "y", "senders", "receivers"):
        if name not in arrays:
            raise InputError(f"{name} is required.")
    _check_shape("x", arrays["x"], ("vertices", "features"), snapshots)
    _check_shape("senders", arrays["senders"], ("edges",), None)
    (vertices, features), edges = arrays["x"].shape[-2:], len(arrays["senders"])
    if vertices == 0 or features == 0:
        raise InputError(f"x needs at least one vertex and one feature; got {arrays['x'].shape}.")

    classes = arrays["y"].dtype.kind in "iub"
    shapes = dict(receivers=(edges,), phi=(edges,), edge_x=(edges, "edge features"))
    shapes |= dict(y=(vertices,) if classes else (vertices, "outputs"), present=(vertices,))
    for name, shape in (shapes | dict.fromkeys(SPLITS, (vertices,))).items():
        if name in arrays:
            _check_shape(name, arrays[name], shape, None if name == "receivers" else snapshots)
    for name, array in arrays.items():
        if not traced(array):
            _check_values(name, array, vertices)

    for name in ("senders", "receivers", *["y"] * classes):
        arrays[name] = arrays[name].astype(np.int32)
    nobody = np.zeros(vertices, bool)
    defaults = dict(phi=np.ones(edges), edge_x=np.zeros((edges, 0)), present=np.ones(vertices))
    arrays = defaults | dict(validation=nobody, test=nobody) | arrays
    xp = namespace(arrays["validation"], arrays["test"])
    arrays.setdefault("train", xp.logical_and(arrays["validation"] == 0, arrays["test"] == 0))
    for name in ("validation", "test"):
        if not traced([arrays["train"], arrays[name]]):
            both = np.logical_and(arrays["train"] != 0, arrays[name] != 0)
            for at in np.argwhere(both)[:1]:
                raise InputError(f"Vertex {at[-1]} is in both train and {name}; keep it in one.")
    return arrays


def check_pairs(senders: Any, receivers: Any, vertices: int) -> tuple[Any, Any]:
    """Pairs of vertices, checked as edges are."""
    blank = dict(x=np.zeros((vertices, 1)), y=np.full(vertices, -1))
    checked = check_arrays(senders, receivers, blank)
    return checked["senders"], checked["receivers"]


def _as_array(name: str, array: Any) -> Any:
    if traced(array):
        return jnp.asarray(array)
    if not (name == "x" and scipy.sparse.issparse(array)):
        try:
            array = np.asarray(array)
        except ValueError:
            raise InputError(f"{name} is ragged: its rows differ in length.") from None
    if array.dtype.kind not in "iubf":
        raise InputError(f"{name} must hold real numbers; got dtype {array.dtype}.")
    return array


def _check_shape(name: str, array: Any, shape: tuple[Any, ...], snapshots: int | None) -> None:
    options = [shape] if snapshots is None else [(snapshots, *shape), shape]
    for option in options:
        sizes = zip(option, array.shape, strict=False)
        if array.ndim == len(option) and all(isinstance(a, str) or a == b for a, b in sizes):
            return
    wanted = " or ".join(f"({', '.join(map(str, option))})" for option in options)
    hint = " Classes are integers; real targets are floats with an outputs axis." * (name == "y")
    raise InputError(f"{name} must have shape {wanted}; got {array.shape}.{hint}")


def _check_values(name: str, array: Any, vertices: int) -> None:
    def require(valid: Callable[[Any], Any], wanted: str) -> None:
        entries = array.tocoo() if scipy.sparse.issparse(array) else None
        values = array if entries is None else entries.data
        if not (good := valid(values)).all():
            at = np.unravel_index(np.argmin(good), values.shape)
            where = at if entries is None else (entries.row[at], entries.col[at])
            raise InputError(
                f"{name} must be {wanted}, but {name}[{', '.join(map(str, where))}] "
                f"is {values[at]}."
            )

    largest = float(np.finfo(jnp.result_type(float)).max)
    if name in ("senders", "receivers"):
        require(lambda a: (a >= 0) & (a < vertices), f"vertex indices from 0 to {vertices - 1}")
        if array.dtype.kind == "f":
            require(lambda a: a == np.round(a), "whole numbers")
    elif name == "y" and array.dtype.kind != "f":
        require(lambda a: (a.astype(np.int64) >= -1) & (a < 2**20), "classes from 0, or -1")
    elif name == "y":
        require(lambda a: ~(np.abs(a) > np.float64(largest)), "finite, or NaN for no label")
    elif name in ("present", *SPLITS):
        require(lambda a: (a >= 0) & (a <= 1), "between 0 and 1")
    else:
        require(lambda a: np.abs(a) <= np.float64(largest), "finite")
    if name == "phi":
        require(lambda a: a >= 0, "edge weights of at least 0")
