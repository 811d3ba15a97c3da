"""The values that a search may give to each key."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from optuna import distributions

from ..._errors import InputError, flag, number
from .._keys import Table
from .._load import Source
from .._settings import Setting, labels, options, varied


@dataclasses.dataclass(frozen=True)
class Range:
    """From `low` to `high`, evenly or by logarithm. A key that counts takes whole numbers."""

    low: float
    high: float
    log: bool = False


class Space:
    """`extremes` are experiments that show every choice, and both ends of every range."""

    def __init__(self, source: Source, settings: Sequence[str], over: Any) -> None:
        if not isinstance(over, Mapping) or not over:
            raise InputError(f"over must give a Range or a list for each key; got {over!r}.")
        if "precision" in over:
            raise InputError("precision cannot be searched over. Set it.")
        self.source, self.settings = source, settings
        ends = {
            key: _ends(key, values) if isinstance(values, Range) else options(key, values)
            for key, values in over.items()
        }
        first = {key: values[0] for key, values in ends.items()}
        others = [first | {key: value} for key, values in ends.items() for value in values[1:]]
        self.extremes = varied(source, settings, [first, *others])

        self.choices: dict[str, dict[Any, Any]] = {}
        self.distributions: dict[str, Any] = {}
        for key, values in ends.items():
            if isinstance(over[key], Range):
                whole = type(reduce(dict.__getitem__, key.split("."), self.extremes[0])) is int
                kind = distributions.IntDistribution if whole else distributions.FloatDistribution
                self.distributions[key] = kind(*values, log=over[key].log)
            else:  # Optuna stores only scalars
                self.choices[key] = dict(zip(labels(values).tolist(), values, strict=True))
                self.distributions[key] = distributions.CategoricalDistribution(
                    [*self.choices[key]]
                )

    def setting(self, drawn: Setting) -> dict[str, Any]:
        """The keys' values, from Optuna's parameters."""
        return {k: self.choices[k][v] if k in self.choices else v for k, v in drawn.items()}

    def experiments(self, drawn: Sequence[Setting]) -> list[Table]:
        return varied(self.source, self.settings, list(map(self.setting, drawn)))

    def described(self) -> dict[str, Any]:
        return {
            key: list(self.choices[key].values())
            if key in self.choices
            else dict(low=drawn.low, high=drawn.high, log=drawn.log)
            for key, drawn in self.distributions.items()
        }


def _ends(key: str, given: Range) -> list[Any]:
    log = flag(f"The log of {key}", given.log)
    low = number(f"The low end of {key}", given.low, -np.inf, positive=log)
    if number(f"The high end of {key}", given.high, -np.inf) <= low:
        raise InputError(f"The range of {key} must rise; got {given.low} to {given.high}.")
    return [np.asarray(end).item() for end in (given.low, given.high)]
