"""A sweep: every seed of an experiment, at each of many settings."""

import io
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import xarray

from .._archive import unpack
from .._errors import InputError
from ..analysis import solve_many
from ._folder import Folder
from ._load import Source
from ._members import Builder
from ._resolve import plain, precision
from ._settings import Setting, axis, labels, options, varied
from ._store import RESULT, open_result, packed, unpacked

_MOST_MEMBERS = 10**6


def sweep(
    experiment: Source,
    over: Mapping[str, Any] | Sequence[Setting] = {},
    folder: str | PathLike[str] | None = None,
    *,
    settings: Sequence[str] = (),
    weights: bool = False,
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
    vectorise: bool | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> xarray.Dataset:
    """Solve a preset, a file or a loaded experiment at many settings, for each of its seeds.

    `over` is a grid, such as `{"policy.rate": [0.1, 0.3]}`, whose keys become dimensions; or a
    list of settings, such as `[{"policy.rate": 0.1}, ...]`, along the dimension `setting`.
    `settings` are as for `load`, and hold for all members.

    With a `folder`, each finished chunk is kept there, and the same call resumes. The remaining
    options are those of `analysis.solve_many`.
    """
    changes, sizes, coordinates = _design(over)
    experiments, builder = varied(experiment, settings, changes), Builder()
    first = experiments[0]
    _limit(len(experiments) * first["seeds"])
    if any(other["precision"] != first["precision"] for other in experiments):
        raise InputError("precision cannot vary within a sweep. Run one sweep for each.")
    sizes["seed"] = first["seeds"]
    coordinates["seed"] = "seed", first["seed"] + np.arange(first["seeds"])
    plan: dict[str, Any] = dict(over=plain(over), weights=weights)

    with precision(first):
        place = Folder(folder, "sweep", builder.fingerprint(experiments, plan), overwrite)
        with place.opened() as finished:
            if finished:
                (content,) = place.saved(RESULT, open_result)
                return xarray.load_dataset(io.BytesIO(content), engine="h5netcdf")

            def save(part: xarray.Dataset) -> None:
                place.keep(f"chunk-{part.member.values[0]}.npz", lambda: packed(part))

            earlier = [unpacked(io.BytesIO(part)) for part in place.saved("chunk-*.npz", unpack)]
            members = solve_many(
                builder.members(experiments),
                weights=weights,
                performance=("validation", "test"),
                chunk=chunk,
                devices=devices,
                vectorise=vectorise,
                earlier=earlier,
                save=save,
                progress=progress,
            )
            result = _on_grid(members, sizes, coordinates)
            result.attrs["experiment"] = json.dumps(first)
            counts = dict(members=members.sizes["member"], failed=int((~members.successful).sum()))
            place.finish(result, plan | counts | dict(experiment=first))
    return result


def _design(over: Any) -> tuple[list[Setting], dict[str, int], dict[str, Any]]:
    """The settings in order, the sizes of their dimensions, and their coordinates."""
    if isinstance(over, Mapping):
        grid = {key: options(key, values) for key, values in over.items()}
        sizes = {axis(key): len(values) for key, values in grid.items()}
        _limit(math.prod(sizes.values()))
        changes: Any = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
        return changes, sizes, {axis(k): (axis(k), labels(values)) for k, values in grid.items()}
    if not (isinstance(over, Sequence) and over and all(isinstance(s, Mapping) for s in over)):
        raise InputError(
            "over must map keys to lists of values, or be a list of settings such as "
            f"[{{'policy.rate': 0.1}}]; got {over!r}."
        )
    changes = plain(list(over))
    coordinates = {"setting": ("setting", np.arange(len(changes)))}
    for key in dict.fromkeys(key for change in changes for key in change):
        given = np.array([key in change for change in changes])
        known = labels([change[key] for change in changes if key in change])
        # A setting that leaves a key out has NaN there, or empty text.
        whole = known[given.cumsum() - 1]
        blank = "" if known.dtype.kind == "U" else np.nan
        coordinates[axis(key)] = "setting", whole if given.all() else np.where(given, whole, blank)
    return changes, dict(setting=len(changes)), coordinates


def _limit(members: int) -> None:
    if members > _MOST_MEMBERS:
        raise InputError(
            f"A sweep may have {_MOST_MEMBERS:,} members; got {members:,}. Use a search instead."
        )


def _on_grid(
    members: xarray.Dataset, sizes: dict[str, int], coordinates: dict[str, Any]
) -> xarray.Dataset:
    variables = {
        name: ((*sizes, *array.dims[1:]), array.values.reshape(*sizes.values(), *array.shape[1:]))
        for name, array in members.transpose("member", ...).items()
    }
    others = {name: values for name, values in members.coords.items() if name != "member"}
    return xarray.Dataset(variables, coordinates | others, members.attrs)
