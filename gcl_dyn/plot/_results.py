"""Reading what a figure is given: a solution, a saved result or a study, alone or with others."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray

from .._errors import InputError
from ..dynamics import Solution
from ._style import plain

Result = Solution | xarray.Dataset
Results = Result | Sequence[Result] | Mapping[str, Result]


def dataset(result: Any, needs: str | None = "value", fix: str = "") -> xarray.Dataset:
    """The result as a Dataset that holds `needs`. `fix` says where that comes from."""
    data = result.to_xarray() if isinstance(result, Solution) else result
    if not isinstance(data, xarray.Dataset):
        fix = fix or "Give a Solution, or the Dataset of a result."
        raise InputError(f"This figure cannot draw a {type(result).__name__}. {fix}")
    if needs is not None and needs not in data:
        raise InputError(f"This figure needs {needs!r}, which the result lacks. {fix}".strip())
    return data


def named(results: Any, needs: str = "value", fix: str = "") -> list[tuple[str, xarray.Dataset]]:
    """Each result with its name in a dictionary, or else with the name ""."""
    if isinstance(results, dict):
        pairs = list(results.items())
    else:
        pairs = [("", one) for one in (results if isinstance(results, list | tuple) else [results])]
    if not pairs:
        raise InputError(f"This figure needs at least one result; got {results!r}.")
    return [(plain(name), dataset(result, needs, fix)) for name, result in pairs]


def mean(series: Any) -> Any:
    return series.mean("seed") if "seed" in series.dims else series


def over_seeds(data: xarray.Dataset, band: bool = True) -> str:
    """What a title says of the seeds."""
    seeds = data.sizes.get("seed", 1)
    return f", mean{' ± s.d.' * band} of {seeds} seeds" if seeds > 1 else ""
