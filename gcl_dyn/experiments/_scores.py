"""A result's scores, with a value for each seed."""

import math

import numpy as np
import xarray

from .. import metrics
from .._errors import InputError

_LATE = 0.3  # the share of a forecast's pieces, at its end, that no setting may be chosen on


def summaries(result: xarray.Dataset) -> dict[str, np.ndarray]:
    """The summaries of the test matrix, or of the forecasts; none if there are neither."""
    result = _seeded(result)
    if "performance" in result:
        matrices = result.performance.values
        averages = metrics.average_performance, metrics.average_forgetting
        found = {
            summary.__name__: np.array([summary(matrix) for matrix in matrices])
            for summary in (*averages, metrics.anytime_performance)
        }
        transfer = map(
            metrics.forward_transfer, matrices, result.untrained_performance.values, strict=True
        )
        return found | dict(forward_transfer=np.array(list(transfer)))
    if "final_performance" in result:
        return dict(average_performance=_mean(result.final_performance, "task"))
    forecasts = (name for name in result if str(name).endswith("forecast"))
    return {f"late_{name}": _mean(_late(result[name])[1], "task") for name in forecasts}


def headline(result: xarray.Dataset, split: str) -> tuple[str, np.ndarray]:
    """The score that learners are ranked by, on `"validation"` or `"test"` data, and its name."""
    result, matrix = _seeded(result), f"{split}_performance".removeprefix("test_")
    if matrix in result:
        scores = [metrics.average_performance(each) for each in result[matrix].values]
        return "average_performance", np.array(scores)
    if (last := matrix.replace("performance", "final_performance")) in result:
        return "average_performance", _mean(result[last], "task")
    if "forecast" in result:
        return "late_forecast", _mean(_late(result.forecast)[split == "test"], "task")
    if f"{split}_score" in result:
        return "mean_score", metrics.time_mean(result[f"{split}_score"].values, result.t.values)
    raise unscored(split)


def unscored(split: str) -> InputError:
    return InputError(
        f"Learners are {'ranked' if split == 'test' else 'tuned'} on {split} data, and the process "
        "has none. Give it some, or forecast along a path that holds, with no held-out data."
    )


def curve(result: xarray.Dataset) -> xarray.DataArray | None:
    """Along the tasks, the average performance so far, or else the forecast."""
    result = _seeded(result)
    if "performance" not in result:
        return result.get("forecast")
    curves = [metrics.learning_curve(matrix) for matrix in result.performance.values]
    return xarray.DataArray(curves, dims=("seed", "task"))


def _seeded(result: xarray.Dataset) -> xarray.Dataset:
    return result if "seed" in result.dims else result.expand_dims("seed")


def _late(forecast: xarray.DataArray) -> tuple[xarray.DataArray, xarray.DataArray]:
    """The earlier forecasts, but for the untrained first, and the later ones."""
    first = forecast.sizes["task"] - math.ceil(_LATE * forecast.sizes["task"])
    return forecast.isel(task=slice(1, first)), forecast.isel(task=slice(first, None))


def _mean(scores: xarray.DataArray, axis: str) -> np.ndarray:
    known = scores.count(axis)
    return (scores.sum(axis) / known.where(known > 0)).values
