"""Which column is which: by option, by name, or in a table without names by what it holds."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._errors import InputError
from ._cells import Table
from ._layout import plain

_TIME = "time t timestamp ts date datetime day step unixtime epoch when snapshot year createdat"
_END = "{0} {0}id {0}node {0}nodeid {0}vertex".format
EDGE_NAMES = dict(
    source=" ".join(map(_END, ["source", "src", "from", "sender", "origin"]))
    + " u i node1 id1 user userid",
    target=" ".join(map(_END, ["target", "dst", "to", "receiver", "destination", "dest"]))
    + " recipient tgt v j node2 id2 item itemid",
    time=_TIME,
    weight="weight weights w edgeweight",
    action="action op operation event type kind eventtype",
)
VERTEX_NAMES = dict(
    id="id vertex node vertexid nodeid",
    time=_TIME,
    label="label labels class y target category",
    split="split",
)
ADDING = ("add", "added", "insert", "create", "+")
REMOVING = ("remove", "removed", "delete", "deleted", "del", "-")


def known_names(roles: Mapping[str, str], given: Mapping[str, Any]) -> set[str]:
    """Every name that marks a line as a header."""
    chosen = [name for value in given.values() for name in np.array(value, object, ndmin=1)]
    return {*" ".join(roles.values()).split(), *(plain(n) for n in chosen if isinstance(n, str))}


def _position(table: Table, option: str, column: Any) -> int:
    """A column given by its name, in any letter case, or by its position from 0."""
    names, width = table.names or [], table.cells.shape[1]
    if isinstance(column, int) and not isinstance(column, bool) and 0 <= column < width:
        return column
    found = [i for i, name in enumerate(names) if name == column]
    found = found or [i for i, name in enumerate(names) if plain(name) == plain(column)]
    if len(found) != 1:
        has = f"the columns {names}" if names else f"no header, and the columns 0 to {width - 1}"
        raise InputError(f"{option} is {column!r}, but {_file(table)} has {has}.")
    return found[0]


def _assign(table: Table, roles: Mapping[str, str], given: Mapping[str, Any]) -> dict[str, int]:
    """The column of each role that has one. `given[role]` is a column, None, or False for none."""
    chosen = {role: given.get(role) for role in roles}
    columns = {
        r: _position(table, r, c) for r, c in chosen.items() if c is not None and c is not False
    }
    if len(set(columns.values())) < len(columns):
        raise InputError(f"One column of {_file(table)} is given two roles: {columns}.")
    taken = {*columns.values(), *_listed(table, given)}
    for role in (role for role, column in chosen.items() if column is None):
        found = [
            i
            for i, name in enumerate(table.names or [])
            if plain(name) in roles[role].split() and i not in taken
        ]
        if len(found) > 1:
            names = [(table.names or [])[i] for i in found]
            raise InputError(
                f"In {_file(table)} any of {names} may be the {role}. "
                "Keep one, or choose it by option."
            )
        columns |= {role: found[0]} if found else {}
    return columns


def _listed(table: Table, given: Mapping[str, Any]) -> list[int]:
    """The columns chosen as features."""
    chosen = given.get("features")
    chosen = [] if chosen is None else [chosen] if isinstance(chosen, str | int) else chosen
    return [_position(table, "features", column) for column in chosen]


def edge_columns(table: Table, given: Mapping[str, Any]) -> tuple[dict[str, int], list[int]]:
    """The roles of an edge table's columns, and its edge features. `table` may be a sample."""
    columns, features = _assign(table, EDGE_NAMES, given), _listed(table, given)
    free = [i for i in table.cells if i not in (*columns.values(), *features)]
    untimed = "time" not in columns and given.get("time") is not False
    if table.names is not None:
        spare = [table.names[i] for i in free if table.names[i]]
        for role in ("source", "target", *["time"] * bool(untimed and spare)):
            if role not in columns:
                raise InputError(
                    f"{_file(table)} has no {role} column among {table.names}. Name one {role!r}, "
                    f"or pass {role}=<its name>{' or time=False' * (role == 'time')}."
                )
        return columns, features

    ends = [role for role in ("source", "target") if role not in columns]
    if untimed and len(free) > len(ends):
        columns["time"] = _time_column(table, free, len(ends))
        free.remove(columns["time"])
    if len(free) < len(ends):
        raise InputError(f"{_file(table)} needs a column for the source and one for the target.")
    columns |= dict(zip(ends, free, strict=False))
    for column in free[len(ends) :] if ends else []:
        if table.text(column).isin({*ADDING, *REMOVING} - {"+", "-"}).all():  # those may be signs
            columns["action"] = column
        elif table.is_numeric(column) and (table.numbers(column) < 0).any():
            features.append(column)  # signed, as ratings are, so it is no weight
        elif not np.all(table.cells[column].isna()):
            raise InputError(
                f"{_file(table)} has no header to say what column {column + 1} is. Add a line "
                f"such as source,target,time,weight, or pass weight={column}, "
                f"action={column} or edge_features=[{column}]."
            )
    return columns, features


def vertex_columns(table: Table, given: Mapping[str, Any]) -> tuple[dict[str, int], list[int]]:
    """The roles of a vertex table's columns, and its features."""
    columns = _assign(table, VERTEX_NAMES, given)
    if "id" not in columns and 0 in columns.values():
        raise InputError(f"{_file(table)} has no id column among {table.names}; pass vertex_id.")
    if table.names is None and given["label"] is None and given["features"] is None:
        if table.cells.shape[1] != 2 or table.is_numeric(1):
            raise InputError(
                f"{_file(table)} has no header to tell features from labels. Add a line such as "
                "id,age,label, or pass label=<its position from 0>, or label=False."
            )
        columns["label"] = 1
    if "id" not in columns and _is_row_number(table, 0) and 1 in table.cells:
        second = table.cells[1]
        if 1 not in columns.values() and second.dtype.kind != "f" and second.is_unique:
            raise InputError(
                f"In {_file(table)} either of the first two columns may be the id; pass vertex_id."
            )
    columns = {"id": 0} | columns
    if given["features"] is not None:
        return columns, _listed(table, given)
    free = [i for i in table.cells if i not in columns.values() and not _is_row_number(table, i)]
    features = [i for i in free if table.is_numeric(i)]
    if "label" in columns and table.names:
        labels = f"label|class|target|{re.escape(table.name(columns['label']) or 'label')}"
        for i in features:
            if re.fullmatch(f"({labels})(s|id|idx|index|code|num|number|encoded)?", table.name(i)):
                raise InputError(
                    f"In {_file(table)} the feature {table.names[i]!r} may give the label away. "
                    "Drop it, or list the features to use in features."
                )
    return columns, features


def _is_row_number(table: Table, column: int) -> bool:
    """Whether the column is named as pandas and R name the row numbers that they save."""
    return bool(table.names and re.fullmatch(r"|index|unnamed\d+", table.name(column)))


def _time_column(table: Table, free: list[int], ends: int) -> int:
    """The only column of dates; or else one that is unlike the `ends` ids, and looks like times."""
    timed = {}
    for column in free:
        try:
            timed[column] = table.times(column).dated
        except InputError:
            if table.cells[column].astype(str).str.match(r"\d+[-/.]\d+[-/.]\d+").mean() > 0.5:
                timed[column] = True  # dates with a fault, which reading them will report
    words = {column: set(table.words(column).categories) for column in free}

    def overlap(a: int, b: int) -> float:
        return len(words[a] & words[b]) / max(len(words[a] | words[b]), 1)

    # Long ids pass for Unix times, but recur at the other end.
    dated = [i for i in timed if timed[i] and not any(overlap(i, j) for j in free if j != i)]
    if len(dated) == 1:
        return dated[0]
    unlike = [*timed] if len(timed) == 1 and len(free) == ends + 1 else []
    if len(free) == 3 and ends == 2:
        for column, middle, other in (free, free[::-1]):
            if column in timed and overlap(middle, other) > max(0.3, 2 * overlap(middle, column)):
                unlike = [column]
    for column in unlike:
        if timed[column]:
            return column
        # Only their order tells plain numbers from weights; and a first column may number the rows.
        steps = np.diff(table.numbers(column))
        if (steps >= 0).all() and steps.any() and (column > 0 or (steps != 1).any()):
            return column
    raise InputError(
        f"{_file(table)} has no header, and it is not clear which column holds the times, if any. "
        "Add a line such as source,target,time, or pass time=<its position from 0>; for a column "
        "of weights, pass weight=<its position>."
    )


def _file(table: Table) -> str:
    return table.where.rpartition(",")[0]
