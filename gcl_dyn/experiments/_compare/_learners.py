"""The learners of a comparison, each as the experiments among which validation will choose."""

import contextlib
import itertools
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._errors import InputError, SolveError
from .._keys import Table
from .._load import Source, changed, flattened, parsed, tables_of
from .._resolve import resolve
from .._settings import options

_KNOWN = Path(__file__).parent / "learners.toml"
_DEFAULT = ("as-given", "fine-tuning", "replay", "joint")
SHARED = ("precision", "seed", "seeds", "process", "evaluation", "output")
_NAME = re.compile(r"[^\W_]([\w +,-]*[\w+])?")  # safe as a folder and as a spreadsheet's cell


class Candidate(NamedTuple):
    setting: dict[str, Any]
    experiment: Table


def candidates(
    source: Source, settings: Sequence[str], names: Sequence[str] | None
) -> dict[str, list[Candidate]]:
    """All share the process, the seeds, the metric and the cost that measures L."""
    base = changed(tables_of(source), parsed(settings))
    known, own = tomllib.loads(_KNOWN.read_text("utf-8")), base.pop("learners", {})
    if not isinstance(own, dict) or not all(isinstance(table, dict) for table in own.values()):
        raise InputError("learners must hold a table for each learner, such as [learners.mine].")
    resolved = resolve(base)
    base["evaluation"] = resolved.get("evaluation", resolved["cost"])
    names = list(own or _DEFAULT) if names is None else np.atleast_1d(names).tolist()
    if not names or len({name.casefold() for name in names}) < len(names):
        raise InputError(f"Name at least one learner, and each only once; got {names}.")

    found = {}
    for name in names:
        if name not in own and name not in known:
            raise InputError(f"There is no learner {name!r}; there are {', '.join(own | known)}.")
        if not _NAME.fullmatch(name):
            raise InputError(
                f"A learner's name may have letters, digits and ' _+,-'; got {name!r}."
            )
        with naming(name):
            start = _bare(base, name) if known.get(name) else base
            found[name] = _expand(start, [dict(each.get(name, {})) for each in (known, own)])
    return found


@contextlib.contextmanager
def naming(learner: str) -> Iterator[None]:
    try:
        yield
    except (InputError, SolveError) as error:
        raise type(error)(f"learners.{learner}: {error}") from None


def _bare(base: Table, name: str) -> Table:
    """A built-in learner is a whole method, which keeps only the size of the given memory."""
    tables = {key: table for key, table in base.items() if key not in ("penalty", "replay")}
    if "per_class" in base.get("replay", {}):
        tables["replay"] = dict(per_class=base["replay"]["per_class"])
    forgetful = ("none", "window", "exponential") if name == "joint" else ("none",)
    if base.get("cost", {}).get("memory") in forgetful:
        tables["cost"] = base["cost"] | dict(memory="mean")
    return tables


def _expand(tables: Table, layers: list[Table]) -> list[Candidate]:
    """Apply a known learner's changes and then the file's, which also overrule its tuning."""
    grid: dict[tuple[str, ...], Any] = {}
    for layer in layers:
        tune, changes = layer.pop("tune", {}), flattened(layer)
        if not isinstance(tune, dict):
            raise InputError("tune must be a table of keys, each with a list of values.")
        grid = {key: values for key, values in grid.items() if key not in changes}
        grid |= {tuple(".".join(key).split(".")): v for key, v in flattened(tune).items()}
        for key in (key for key in (*changes, *grid) if key[0] in SHARED):
            raise InputError(f"{'.'.join(key)} must be the same for all learners; set it for all.")
        tables = changed(tables, changes)
    keys = [".".join(key) for key in grid]
    return [
        Candidate(
            dict(zip(keys, values, strict=True)),
            resolve(changed(tables, dict(zip(grid, values, strict=True)))),
        )
        for values in itertools.product(*map(options, keys, grid.values(), strict=True))
    ]
