"""The scores of a comparison: a row for each learner, and their table."""

from typing import Any

import numpy as np
import pandas as pd
import xarray

from ... import metrics
from .._scores import curve, headline, summaries
from ._learners import Candidate


def row(result: xarray.Dataset, learner: Candidate) -> xarray.Dataset:
    best = headline(result, "test")
    scores = {best[0]: best[1]} | summaries(result)
    seeds = learner.experiment["seed"] + np.arange(learner.experiment["seeds"])
    variables: dict[str, Any] = {name: ("seed", values) for name, values in scores.items()}
    if (along := curve(result)) is not None:
        variables["curve"] = along.dims, along.values
    variables["memory_bytes"] = result.attrs.get("memory_bytes", 0)
    variables["chosen"] = ", ".join(f"{key} = {value}" for key, value in learner.setting.items())
    about = dict(metric=result.attrs["metric"], score=best[0])
    return xarray.Dataset(variables, dict(seed=seeds), about)


def frame(comparison: xarray.Dataset) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, values in comparison.items():
        if values.dims == ("learner", "seed"):
            columns[str(name)] = values.values.mean(1)
            columns[f"{name}_interval"] = [metrics.interval(each) for each in values.values]
        elif values.dims == ("learner",):
            columns[str(name)] = values.values
    return pd.DataFrame(columns, comparison.indexes["learner"])


def table(comparison: xarray.Dataset) -> str:
    """Markdown: means over the seeds, with 95% confidence intervals. Shares are in points."""
    means = frame(comparison)
    scale = 1 if metrics.is_error(comparison.attrs["metric"]) else 100
    columns = {"learner": list(means.index)}
    for name in (name for name in means if f"{name}_interval" in means):
        form = ("+" if name == "gain" else "") + (".1f" if scale == 100 else ".4g")
        pairs = scale * means[[name, f"{name}_interval"]].to_numpy()
        title = f"gain over {comparison.attrs['against']}" if name == "gain" else name
        columns[title.replace("_", " ")] = [
            f"{mean:{form}}" + f" ± {half:{form.lstrip('+')}}" * bool(half > 0)
            for mean, half in pairs
        ]
    columns["memory bytes"] = [f"{size:,.0f}" * bool(size) for size in means["memory_bytes"]]
    columns["chosen"] = list(means["chosen"])
    shown = [[name, *cells] for name, cells in columns.items() if any(cells)]
    lines = [
        " | ".join(cells) for cells in zip(*(_aligned(column) for column in shown), strict=True)
    ]
    return "\n".join(f"| {line} |" for line in lines)


def _aligned(column: list[str]) -> list[str]:
    width = max(map(len, column))
    return [cell.ljust(width) for cell in (column[0], "-" * width, *column[1:])]
