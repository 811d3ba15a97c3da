"""Checking an experiment's keys and types, and filling in every default."""

import difflib
import math
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from typing import Any

import jax
import msgspec

from .._errors import InputError, choice, count
from ._keys import REQUIRED, Key, Table
from ._kinds import KINDS, kind_name

_TABLES = ("process", "model", "cost", "evaluation", "replay", "penalty", "policy", "solver")
_TABLES += ("output",)
_OPTIONAL = ("evaluation", "replay", "penalty")
_TIGHT = dict(rtol=1e-8, atol=1e-10)


def resolve(tables: Table) -> Table:
    """The experiment with every key given, as plain data. Resolving it again changes nothing."""
    _refuse_unknown("", tables, ("precision", "seed", "seeds", *_TABLES))
    experiment: Table = dict(
        precision=choice("precision", tables.get("precision", "float32"), ("float32", "float64")),
        seed=count("seed", tables.get("seed", 0), 0),
        seeds=count("seeds", tables.get("seeds", 1)),
    )
    for name in _TABLES:
        if name in tables or name not in _OPTIONAL:
            experiment[name] = _table(name, name, tables.get(name, {}))

    solver, output = experiment["solver"], experiment["output"]
    discrete = solver["kind"] == "stackelberg"
    # Here the tolerances govern only integrals of the cost, which are cheap where it is smooth.
    smooth = experiment["model"].get("activation") != "relu"
    if discrete and smooth and experiment["precision"] == "float64":
        solver |= {name: value for name, value in _TIGHT.items() if name not in tables["solver"]}
    if output["terms"] is None:
        output["terms"] = True if output["remainder"] else False if discrete else "auto"
    if output["remainder"] and not output["terms"]:
        raise InputError("output.remainder completes the terms, so it needs output.terms = true.")
    output["compare"] = _compared(experiment["policy"], output["compare"])
    return experiment


def precision(experiment: Table) -> Any:
    """A context with the experiment's precision. It holds for one thread only."""
    return jax.enable_x64(experiment["precision"] == "float64")


def process_tables(tables: Table) -> Iterator[Table]:
    """The table of the process, and then of each one that it wraps."""
    if isinstance(table := tables.get("process"), dict):
        yield table
        yield from process_tables(table)


def plain(value: Any, where: str = "") -> Any:
    """A copy in Python's own types, which JSON and TOML can hold."""
    if isinstance(value, Mapping):
        return {key: plain(part, f"{where}.{key}".lstrip(".")) for key, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(part, where) for part in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, PathLike):
        return str(value)
    if value is not None and not isinstance(value, str | int | float):
        raise InputError(
            f"{where or 'A setting'} must be a number, text, a list or a table; got {value!r}. To "
            "use a class of your own, name it with experiments.register and give that as the kind."
        )
    return value


def _compared(main: Table, others: list[Any]) -> list[Table]:
    """The other policies. A key that one leaves out takes the main policy's value, if any."""
    found = []
    for i, other in enumerate(others):
        where, other = f"output.compare[{i}]", dict(kind=other) if isinstance(other, str) else other
        policy = _table("policy", where, other)
        policy |= {k: v for k, v in main.items() if k in policy and k not in (*other, "kind")}
        same_optimum = "effort" in policy and policy["effort"] == main.get("effort")
        if policy not in (main, *found) and not same_optimum:
            found.append(policy)
    return found


def _table(family: str, where: str, table: Any) -> Table:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table of keys; got {table!r}.")
    kinds, name = KINDS[family], kind_name(family, table)
    head = {} if name is None else dict(kind=choice(f"{where}.kind", name, kinds))
    keys = kinds[name].keys
    for key in (key for key in table if key not in keys):
        if takers := [repr(other) for other, kind in kinds.items() if key in kind.keys]:
            raise InputError(
                f"{where}.{key} does not apply to the kind {name!r}. Drop it, or set {where}.kind "
                f"to {' or '.join(takers)}."
            )
    _refuse_unknown(f"{where}.", table, (*head, *keys))
    return head | {name: _value(f"{where}.{name}", key, table) for name, key in keys.items()}


def _value(where: str, key: Key, table: Table) -> Any:
    name = where.rpartition(".")[2]
    value = table.get(name, key.default)
    if value is REQUIRED:
        raise InputError(f"{where} is missing. Give it in the file, or add --set {where}=...")
    if value is None and key.default is None:
        return None
    if key.type is dict:
        return _table(name, where, value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{where} must be finite; got {value}.")
    try:
        # The round trip turns tuples into lists, so that an experiment equals its saved copy.
        return msgspec.json.decode(msgspec.json.encode(value), type=key.type)
    except msgspec.ValidationError as error:
        raise InputError(f"{where} cannot be {value!r}. {error}.") from None


def _refuse_unknown(prefix: str, table: Table, known: Collection[str]) -> None:
    for key in (key for key in table if key not in known):
        close = difflib.get_close_matches(key.lower(), known, 1)
        hint = f"Did you mean {prefix}{close[0]}?" if close else f"The keys are {', '.join(known)}."
        raise InputError(f"{prefix}{key} is not a key. {hint}")
