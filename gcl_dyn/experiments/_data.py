"""The data that an experiment's process names."""

import re
from typing import Any

import jraph

from .._errors import InputError
from ..processes import EventStream, Snapshots
from ._keys import Table
from ._kinds import TASKS
from ._resolve import precision, process_tables

_DATA: dict[str, tuple[Any, str]] = {
    "snapshots": (Snapshots, "snapshots"),
    **dict.fromkeys(TASKS, (jraph.GraphsTuple | list, "a static graph or a set of graphs")),
    "static": (jraph.GraphsTuple, "one static graph"),
    **dict.fromkeys(("events", "links", "link-labels"), (EventStream, "edges with times")),
}


def read(experiment: Table) -> Any:
    """What the process's path holds, or `None` for a synthetic process."""
    *wrappers, table = process_tables(experiment)
    where = "process" + ".process" * len(wrappers)
    if "path" not in table:
        return None
    if not table["path"]:
        raise InputError(f"{where}.path is empty; it must name a file or folder.")
    from .. import datasets  # slow to import, and a synthetic process does not need it

    options = table["read"]
    if table.get("interpolation", "hold") != "hold":
        options = options | dict(interpolation=table["interpolation"])
    try:
        with precision(experiment):
            data = datasets.read(table["path"], **options)
    except InputError as error:
        raise InputError(f"{where}: {advised(error, f'in the table {where}.read')}") from None
    wanted, words = _DATA[table["kind"]]
    if not isinstance(data, wanted):
        fits = [kind for kind, (held, _) in _DATA.items() if isinstance(data, held)]
        raise InputError(
            f"{where}.kind = {table['kind']!r} needs {words}, which {table['path']} lacks. "
            f"Set {where}.kind to {fits[0]!r}."
        )
    return data


def advised(error: InputError, place: str) -> str:
    """A reader suggests an option as Python spells it. Add the `place` where it goes instead."""
    return f"{error} Such an option goes {place}." if re.search(r"\w=", str(error)) else str(error)
