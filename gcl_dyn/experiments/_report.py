"""What `summary.json` holds."""

import json
import math
import platform
from importlib import metadata
from typing import Any

import jax
import numpy as np
import xarray

from .. import metrics
from ..dynamics import PARTS
from ._scores import summaries

RELEASE = metadata.version("gcl-dyn")
_PACKAGES = ("gcl-dyn", "jax", "jaxlib", "diffrax", "equinox", "optax", "jraph", "numpy", "xarray")


def environment() -> dict[str, Any]:
    """The `versions` in use, the `device` that solves, and all `devices`."""
    versions = {name: metadata.version(name) for name in _PACKAGES}
    devices = [
        device.platform
        if device.device_kind == device.platform
        else f"{device.platform}: {device.device_kind}"
        for device in jax.devices()
    ]
    versions = dict(python=platform.python_version()) | versions
    return dict(versions=versions, device=devices[0], devices=devices)


def summarise(result: xarray.Dataset) -> dict[str, Any]:
    attributes = result.attrs
    summary = dict(experiment=json.loads(attributes["experiment"]))
    summary["seconds"] = {name: attributes[f"seconds_{name}"] for name in ("compile", "run")}
    summary |= {k: attributes[k] for k in ("policy", "metric", "notes") if k in attributes}
    if "converged" in attributes:
        summary["converged"] = bool(attributes["converged"])
    summary["value"] = _moment(result, result.t[0]) | _over_seeds(result.value.isel(t=0))
    if "compared_value" in result:
        first = result.compared_value.sel(compared_t=result.t[0])
        summary["compared"] = {
            str(name): _over_seeds(first.sel(compared=name)) for name in first.compared.values
        }
    if "shifted_weights" in result and (rise := _largest_rise(result)):
        summary["largest_rise"] = rise
    if "memory_bytes" in attributes:
        summary["memory_bytes"] = int(attributes["memory_bytes"])
    return summary | {name: _over_seeds(scores) for name, scores in summaries(result).items()}


def _moment(result: xarray.Dataset, t: Any) -> dict[str, Any]:
    """A time, with its date if the data have dates."""
    moment: dict[str, Any] = dict(t=float(t))
    if "date" in result.attrs:
        seconds = (moment["t"] - result.attrs["time_origin"]) * result.attrs["seconds_per_unit"]
        date = np.datetime64(result.attrs["date"]) + np.timedelta64(round(seconds), "s")
        moment["date"] = str(np.datetime_as_string(date, unit="auto"))
    return moment


def _largest_rise(result: xarray.Dataset) -> dict[str, Any] | None:
    """Between which save times the data raised the loss most, as a mean over seeds, and how."""
    sources = [part for part in PARTS if part != "weights"]
    totals = result[[f"shifted_{source}" for source in sources]].dropna("t").to_dataarray()
    rises = (totals.mean("seed") if "seed" in totals.dims else totals).diff("t").values
    if not (rises.sum(0) > 0).any():
        return None
    step = rises.sum(0).argmax()
    start, end = (_moment(result, t) for t in totals.t[step : step + 2])
    sizes = dict(zip(sources, rises[:, step].tolist(), strict=True))
    return dict(start=start, end=end, sources=sizes)


def _over_seeds(values: Any) -> dict[str, Any]:
    """`interval` is half the 95% confidence interval. JSON has no NaN, so a gap is null."""
    values = np.atleast_1d(np.asarray(values, float))
    numbers = [float(values.mean()), metrics.interval(values), *values.tolist()]
    mean, interval, *each = (v if math.isfinite(v) else None for v in numbers)
    return dict(mean=mean, interval=interval, per_seed=each)
