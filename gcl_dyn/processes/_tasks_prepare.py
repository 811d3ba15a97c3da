"""The splits and the scaling of features, neither of which may look at a later task."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from .._arrays import checked_key, host_generator
from .._errors import InputError, choice, number
from ..graphs import SPLITS
from ._tasks_data import Labelled


def generator(key: PRNGKeyArray | None, purpose: str) -> np.random.Generator:
    if key is None:
        raise InputError(f"A random {purpose} needs a key.")
    return host_generator(checked_key(key), purpose)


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
    if np.shape(split) != (3,) or not np.isclose(sum(number("split", f, 0, 1) for f in split), 1):
        raise InputError(f"split must be 'public' or three fractions that sum to 1; got {split!r}.")
    number("split[0]", split[0], positive=True)
    # One draw per target, so that no stratum's split depends on another stratum.
    draws, units = generator(key, "split").random(len(strata)), data.units()
    # Of the edges between two vertices, that of the first stratum decides for all.
    ranked = np.flatnonzero(strata >= 0)
    ranked = ranked[np.argsort(strata[ranked], kind="stable")]
    leaders = ranked[np.sort(np.unique(units[ranked], return_index=True)[1])]
    part = np.full(len(strata), -1)
    for members in np.split(leaders, np.flatnonzero(np.diff(strata[leaders])) + 1):
        ends = np.maximum(np.round(np.cumsum(np.asarray(split)[:2]) * len(members)), 1)
        part[units[members]] = np.searchsorted(ends, draws[members].argsort().argsort(), "right")
    return {name: part[units] == i for i, name in enumerate(SPLITS)}


class Scaling(eqx.Module):
    """Features to unit `rows`, or to `(x - mean) * scale`. Call it on the host."""

    rows: bool = eqx.field(static=True, default=False)
    mean: Float[Any, " features"] | None = None
    scale: Float[Any, " features"] | None = None

    @staticmethod
    def of(x: Any, how: str, known: Bool[np.ndarray, " vertices"]) -> "Scaling":
        """`"standard"` goes by the `known` rows, and does not centre sparse features."""
        if choice("normalise", how, ("none", "rows", "standard")) != "standard":
            return Scaling(how == "rows")
        rows, sparse = _floats(x)[np.flatnonzero(known)], scipy.sparse.issparse(x)
        mean = rows.mean(0)
        spread = np.sqrt(np.maximum((rows * rows).mean(0) - mean**2, 0)) if sparse else rows.std(0)
        # Rounding gives a constant column a little spread, which must not be blown up.
        scale = 1 / np.where(spread > (1e-6 if sparse else 1e-12) * np.abs(mean), spread, 1)
        return Scaling(False, None if sparse else mean, scale)

    def __call__(self, x: Any) -> Any:
        if self.rows:
            x = _floats(x)
            norms = np.sqrt((x * x).sum(1))
            return scipy.sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ x
        if self.scale is None:
            return x
        if x.shape[1] != len(self.scale):
            raise InputError(f"x has {x.shape[1]} features, but the data had {len(self.scale)}.")
        x = _floats(x) if self.mean is None else _floats(x) - np.asarray(self.mean)
        return x @ scipy.sparse.diags_array(np.asarray(self.scale))


def _floats(x: Any) -> Any:
    sparse = scipy.sparse.issparse(x)
    return scipy.sparse.csr_array(x, dtype=float) if sparse else np.asarray(x, float)
