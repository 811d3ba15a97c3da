"""Reading an experiment file or a preset, and changing it with `--set`."""

import copy
import os
import tomllib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from .._errors import InputError, choice
from ..policies import MOVES
from ._keys import Table
from ._kinds import KINDS, kind_name
from ._resolve import plain, process_tables, resolve

Source = str | PathLike[str] | Table
Changes = dict[tuple[str, ...], Any]
PRESETS = {file.stem: file for file in sorted(Path(__file__).with_name("presets").glob("*.toml"))}


def load(source: Source, settings: Sequence[str] = ()) -> Table:
    """An experiment with every key given, after `settings` like `"cost.ridge=0.1"`.

    `source` is a TOML file, the name of a preset, or a dictionary of the same tables.
    A path in a file is relative to that file, and one in a setting to the working directory.
    """
    tables = changed(tables_of(source), parsed(settings))
    if "learners" in tables:
        raise InputError("This experiment lists learners, so it is for `gcl-dyn compare`.")
    return resolve(tables)


def tables_of(source: Source) -> Table:
    """The tables as they are written. With the key `preset`, they are changes to that one's."""
    if isinstance(source, dict):
        tables, folder = plain(source), Path()
    else:
        file = PRESETS.get(source, Path(source)) if isinstance(source, str) else Path(source)
        tables, folder = _read(file), file.parent
    _anchor(tables, folder)
    if "preset" not in tables:
        return tables
    preset = tables_of(choice("preset", tables.pop("preset"), PRESETS))
    learners = {"learners": tables.pop("learners")} if "learners" in tables else {}
    return changed(preset, flattened(tables)) | learners


def _read(file: Path) -> Table:
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        known = ", ".join(PRESETS)
        raise InputError(f"There is no file {file}, and the presets are {known}.") from None
    except (OSError, ValueError) as error:
        hint = " Data go in an experiment file, as process.path." * (file.suffix.lower() != ".toml")
        raise InputError(f"Cannot read {file} as TOML in UTF-8: {error}.{hint}") from None
    if not tables:  # or else a file that was never saved would run the defaults
        raise InputError(f"{file} is empty. Give it at least one key, such as process.kind.")
    return tables


def changed(tables: Table, changes: Changes) -> Table:
    """A copy with these changes, made as `--set` makes them."""
    tables = copy.deepcopy(tables)
    # Kinds come first, outer before inner, so that they drop the file's keys and never a setting.
    for names in sorted((names for names in changes if names[-1] == "kind"), key=len):
        _change_kind(_parent(tables, names), names, changes[names])
    _drop_what_no_longer_applies(tables, changes)
    for names, value in changes.items():
        _parent(tables, names)[names[-1]] = plain(value, ".".join(names))
    _anchor(tables, Path())
    return tables


def flattened(tables: Table) -> Changes:
    changes: Changes = {}
    for name, value in tables.items():
        inner = flattened(value) if isinstance(value, dict) else {(): value}
        changes |= {(name, *names): leaf for names, leaf in inner.items()}
    return changes


def parsed(settings: Sequence[str]) -> Changes:
    return dict(map(_parse, settings))


def literal(text: str) -> Any:
    """A value on the command line: TOML, or else text, since a shell eats quotes."""
    try:
        (value,) = tomllib.loads(f"value = {text}").values()
    except ValueError:
        return text
    return value


def _parse(setting: str) -> tuple[tuple[str, ...], Any]:
    name, equals, text = (part.strip() for part in setting.partition("="))
    names = tuple(name.split("."))
    if not equals or not all(names):
        raise InputError(f"--set takes table.key=value; got {setting!r}.")
    value = literal(text)
    # A folder may well be called 2024.
    return names, text if names[-1] == "path" and not isinstance(value, str) else value


def _parent(tables: Table, names: tuple[str, ...]) -> Table:
    """The table that holds the last name."""
    for depth, name in enumerate(names[:-1], 1):
        if tables.get(name) is None:
            tables[name] = {}
        elif name in ("radius", "beta") and isinstance(tables[name], int | float):
            tables[name] = dict.fromkeys(MOVES, tables[name])  # one number is for every move
        tables = tables[name]
        if not isinstance(tables, dict):
            raise InputError(
                f"Cannot set {'.'.join(names)}: {'.'.join(names[:depth])} is {tables!r}, not a "
                "table. Set it as a whole."
            )
    return tables


def _change_kind(table: Table, names: tuple[str, ...], new: Any) -> None:
    family = names[-2] if len(names) > 1 else ""
    if family not in KINDS:
        return
    old, kinds = kind_name(family, table), KINDS[family]
    if all(isinstance(name, str) and name in kinds for name in (old, new)):
        for key in kinds[old].keys.keys() - kinds[new].keys.keys():
            table.pop(key, None)
        table["kind"] = new


def _drop_what_no_longer_applies(tables: Table, changes: Changes) -> None:
    """Two settings leave parts of the file's other tables without a meaning."""
    if changes.get(("policy", "kind")) == "optimal":
        solver = _parent(tables, ("solver", "kind"))
        if solver.get("kind") in ("stackelberg", "euler"):
            _change_kind(solver, ("solver", "kind"), "tsit5")
        solver.pop("steps", None)
        tables.pop("replay", None)
        tables.pop("penalty", None)
        if "evaluation" in tables:  # L* is the least value of the cost that judges
            tables["cost"] = tables.pop("evaluation")
    if changes.get(("cost", "memory")) == "none":
        tables.pop("replay", None)
        if _parent(tables, ("cost", "current")).get("current") == 0:
            del tables["cost"]["current"]


def _anchor(tables: Table, folder: Path) -> None:
    """Make the paths of the process, and of any that it wraps, absolute."""
    for process in process_tables(tables):
        for table, key in ((process, "path"), (process.get("read"), "vertices")):
            if isinstance(table, dict) and isinstance(table.get(key), str) and table[key]:
                table[key] = os.path.abspath(folder / os.path.expanduser(table[key]))
