"""An experiment with some keys changed, and how those keys' values are written down."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from ._keys import Table
from ._load import Source, changed, load, parsed, tables_of
from ._resolve import plain

Setting = Mapping[str, Any]


def varied(source: Source, settings: Sequence[str], changes: Sequence[Setting]) -> list[Table]:
    """For each change, the experiment that `run` would solve if it were given with `--set`."""
    tables, fixed = tables_of(source), parsed(settings)
    for key in (key for change in changes for key in change if key in ("seed", "seeds")):
        raise InputError(f"{key} cannot vary, since every setting runs all seeds. Set it.")
    return [
        load(changed(tables, fixed | {tuple(key.split(".")): v for key, v in change.items()}))
        for change in changes
    ]


def toml(experiment: Table) -> str:
    """A file that `load` reads back. `None` is only ever a default, so it is left out."""
    tables = {name: table for name, table in experiment.items() if isinstance(table, dict)}
    lines = _pairs({key: value for key, value in experiment.items() if key not in tables}, True)
    for name, table in tables.items():
        lines += ["", f"[{name}]", *_pairs(table, True)]
    return "\n".join(lines) + "\n"


def _pairs(table: Setting, bare: bool = False) -> list[str]:
    given = ((key, value) for key, value in table.items() if value is not None)
    return [f"{key if bare else _spelled(key)} = {_spelled(value)}" for key, value in given]


def _spelled(value: Any) -> str:
    if isinstance(value := plain(value), Mapping):
        return "{" + ", ".join(_pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_spelled, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def options(key: Any, values: Any) -> list[Any]:
    """The distinct values that a key is to take."""
    listed = plain(values, str(key))
    if not isinstance(key, str) or not isinstance(listed, list) or not listed or None in listed:
        raise InputError(f"{key} needs a list of values to take, such as [1, 2]; got {values!r}.")
    if len(np.unique(labels(listed))) < len(listed):
        raise InputError(f"{key} lists a value twice: {listed}. Drop the repeat.")
    return listed


def labels(values: Sequence[Any]) -> np.ndarray:
    """A coordinate: the values if they are scalars of one sort, or else their JSON."""
    sorts = {float if type(value) is int else type(value) for value in values}
    if sorts in ({float}, {bool}):
        return np.array(values)
    return np.array([v if isinstance(v, str) else json.dumps(v) for v in values])


def axis(key: str) -> str:
    """A key's name in a result, where `cost` is J."""
    return "cost.table" if key == "cost" else key
