"""A saved run, back as a model that predicts."""

import json
from collections.abc import Mapping
from os import PathLike
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import xarray
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from .._arrays import cast
from .._errors import InputError, count, number
from ..models import Model, predict
from ..processes import Scaling
from ._build import build_model
from ._resolve import resolve
from ._store import open_result


class Trained(eqx.Module):
    """A `model`, and the classes that it had `seen`; `None` if the targets are real numbers.

    Call it with a graph or a list of them, as the data's own file has them: it applies the run's
    `scaling` itself. It gives the model's outputs, with minus infinity for any class not yet seen.
    Nothing has trained that output, so an argmax or a softmax must not be able to pick it.
    `classes` is the data's label for each output.
    """

    model: Model
    seen: Bool[Array, " outputs"] | None
    classes: Int[np.ndarray, " outputs"] | None
    scaling: Scaling

    def __call__(self, graph: Any, pairs: Any = None) -> Float[Array, "targets outputs"]:
        graph = list(map(self._scaled, graph)) if isinstance(graph, list) else self._scaled(graph)
        outputs = predict(self.model, graph, pairs)
        return outputs if self.seen is None else jnp.where(self.seen[None], outputs, -jnp.inf)

    def _scaled(self, graph: Any) -> jraph.GraphsTuple:
        if isinstance(graph.nodes, Mapping):
            return graph._replace(nodes={**graph.nodes, "x": self.scaling(graph.nodes["x"])})
        return graph._replace(nodes=self.scaling(graph.nodes))


def load_model(
    folder: str | PathLike[str], seed: int | None = None, t: float | None = None
) -> Trained:
    """The model that `run` saved. It needs nothing but the folder's `result.nc`.

    - `seed`: which one, if the run had several.
    - `t`: a saved time, in the data's own time; by default the last.
    """
    result = open_result(folder)
    if "shapes" not in result.attrs or "weights" not in result:
        raise InputError(f"{folder} holds no model. Give a folder that `gcl-dyn run` wrote.")
    saved = json.loads(result.attrs["experiment"])
    member = _member(saved["seed"], saved["seeds"], seed)
    moment = _at(result.isel(seed=member, missing_dims="ignore"), t)

    # Resolving gives a key that is newer than the file its default.
    experiment = saved | dict(model=resolve(dict(model=saved["model"]))["model"])
    shapes = json.loads(result.attrs["shapes"])[member]
    weights = jax.device_put(moment.weights.values)
    model = cast(build_model(experiment, saved["seed"] + member, shapes), weights.dtype)
    initial, unravel = ravel_pytree(eqx.filter(model, eqx.is_inexact_array))
    if initial.shape != weights.shape:
        raise InputError(
            f"{folder} holds {weights.size} weights, but its model has {initial.size}. Load it "
            "with the release of gcl-dyn that its summary.json names."
        )
    seen = jax.device_put(moment.seen.values > 0) if "seen" in moment else None
    classes = None if seen is None else np.array(shapes.get("classes", range(len(seen))))
    scaling = Scaling(**shapes.get("scaling", {}))
    return Trained(eqx.combine(unravel(weights), model), seen, classes, scaling)


def _member(first: int, seeds: int, seed: Any) -> int:
    if seed is None and seeds == 1:
        return 0
    if seed is None or not first <= count("seed", seed, 0) < first + seeds:
        known = f"one of {first} to {first + seeds - 1}" if seeds > 1 else first
        raise InputError(f"seed must be {known}, as in the saved run; got {seed!r}.")
    return int(seed) - first


def _at(result: xarray.Dataset, t: Any) -> xarray.Dataset:
    result = result.dropna("t", how="all", subset=["weights"])  # the times of other seeds
    if t is None:
        return result.isel(t=-1)
    times, origin = result.t.values, result.attrs["time_origin"]
    nearest = np.argmin(np.abs(times - number("t", t, -np.inf)))
    if not np.isclose(times[nearest] - origin, t - origin, 1e-7, 1e-12 + np.spacing(abs(origin))):
        raise InputError(
            f"t = {t:.15g} was not saved; the nearest time that was is {times[nearest]:.15g}. "
            "Use that, or run again with solver.save_at."
        )
    return result.isel(t=nearest)
