"""Which targets train, validate and test. No task's split depends on a later task."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int, PRNGKeyArray

from ..._errors import InputError
from ..._sorting import grouped, sort_order
from ...graphs import SPLITS
from .._checks import split_ends
from .._random import generator
from ._labelled import Labelled


def split_masks(
    data: Labelled,
    strata: Int[np.ndarray, " targets"],
    split: str | Sequence[float],
    key: PRNGKeyArray | None,
) -> dict[str, np.ndarray]:
    """The data's own masks, or random ones that divide each stratum; -1 is in none."""
    if isinstance(split, str) and split == "public":
        if not data.fields["test"].any():
            holder = dict(vertex="the graph has", edge="edges have", graph="the graphs have")
            raise InputError(
                f"split is 'public', but {holder[data.level]} none; give three fractions."
            )
        return {name: data.fields[name] for name in SPLITS}
    shares = split_ends(split, "'public' or three fractions")
    # One draw per target, so that no stratum's split depends on another stratum.
    draws, units = generator(key, "split").random(len(strata)), data.units()
    # Of the edges between two vertices, that of the first stratum decides for all.
    ranked = np.flatnonzero(strata >= 0)
    ranked = ranked[sort_order(strata[ranked])]
    leaders = ranked[np.sort(grouped(units[ranked]).first)]
    part = np.full(len(strata), -1)
    for members in np.split(leaders, np.flatnonzero(np.diff(strata[leaders])) + 1):
        ends = np.maximum(np.round(shares * len(members)), 1)
        drawn = members[draws[members].argsort()]
        part[units[drawn]] = np.searchsorted(ends, np.arange(len(members)), "right")
    return {name: part[units] == i for i, name in enumerate(SPLITS)}
