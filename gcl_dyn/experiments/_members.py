"""From experiments to the members of a sweep, reading and sampling nothing twice."""

import json
from collections.abc import Sequence
from typing import Any

import equinox as eqx

from .._errors import InputError
from ._build import Arguments, build, build_policy
from ._data import read
from ._identity import digest, digest_data, fingerprint_of
from ._keys import Table
from ._resolve import process_tables

_READING = "kind", "path", "read", "interpolation"


class Builder:
    """Keeps what it has read, and the processes of its last members."""

    def __init__(self) -> None:
        self.read: dict[str, Any] = {}
        self.processes: dict[str, Any] = {}

    def data(self, experiment: Table) -> Any:
        *_, table = process_tables(experiment)
        name = json.dumps([experiment["precision"], *map(table.get, _READING)])
        if name not in self.read:
            self.read[name] = read(experiment)
        return self.read[name]

    def members(self, experiments: Sequence[Table]) -> list[Arguments]:
        """The arguments of `solve` for each seed of each experiment."""
        known, self.processes = self.processes, {}
        members, recipes = [], []
        for experiment in experiments:
            output = experiment["output"]
            for name in (name for name in ("shifts", "remainder") if output[name]):
                raise InputError(f"output.{name} is for one run. Set it to false here.")
            alone = experiment | dict(
                output=output | dict(compare=[], terms=output["terms"] is True)
            )
            for i in range(experiment["seeds"]):
                name = json.dumps([experiment["process"], seed := experiment["seed"] + i])
                member = build(alone, i, self.data(experiment), known.get(name))
                known[name] = self.processes[name] = member["process"]
                members.append(member)
                recipes.append((experiment["policy"], seed))
        _align_games(members, recipes)
        return members

    def fingerprint(self, experiments: Sequence[Table], plan: Any) -> str:
        """Of the experiments, their data, and what is to be done with them."""
        sources = {id(self.data(experiment)): experiment for experiment in experiments}.values()
        data = [digest_data(experiment, self.data(experiment)) for experiment in sources]
        # As text, since the order of a grid's keys is that of the result's dimensions.
        return digest(
            json.dumps(plan), data, [fingerprint_of(experiment, None) for experiment in experiments]
        )


def _align_games(members: list[Arguments], recipes: list[tuple[Table, int]]) -> None:
    """`build` drops a move of radius 0. Keep those that others play, to share their compilation."""
    games = [i for i, (table, _) in enumerate(recipes) if table["kind"] == "game"]
    policies = [members[i]["policy"] for i in games]
    played = {move for game in policies for move in game.moves if float(game.radius[move]) > 0}
    for i, game in zip(games, policies, strict=True):
        table, seed = recipes[i]
        if set(game.moves) != played & set(table["moves"]):
            radius = {move: float(move in played) for move in game.radius}
            alike = build_policy(table | dict(radius=radius), seed)
            members[i]["policy"] = eqx.tree_at(lambda policy: policy.radius, alike, game.radius)
