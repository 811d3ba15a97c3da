"""A table of timed events, held on the host, and MeTA's augmentations of it."""

import copy
import re
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, PRNGKeyArray

from ..._errors import InputError, flag, number
from ..._sorting import sort_order
from .._random import generator

_SECONDS = dict(ns=1e-9, us=1e-6, ms=1e-3, s=1, min=60, h=3600, d=86400, w=604800)
_SECONDS |= dict(sec=1, second=1, minute=60, hour=3600, day=86400, week=604800)


class Observations(NamedTuple):
    """Values of vertices, sorted by vertex and time. What always holds has the time -inf."""

    vertices: Int[np.ndarray, " rows"]
    times: Float[np.ndarray, " rows"]
    values: Float[np.ndarray, "rows columns"]


class EventStream:
    """Edges and vertices that are added and removed, with times. `Events` makes it a process.

    - `sources`, `targets`: your own ids, integers or strings. An event whose target is None
      concerns the source vertex itself. An edge brings its ends with it.
    - `times`: numbers or dates, in any order. `time_unit` says what numbers count, such as `"s"`
      or `"1d"`, and `dated` that they count from 1970.
    - `weights`: at least 0, and 1 by default. `edge_x`: (events, edge features).
    - `removed`: which events remove their edge or vertex. At equal times a removal comes last.
    - `features`, `labels`: pandas tables indexed by id, or by (id, time) if they change. A value
      holds from its time until the next. Float labels are real targets; any others are classes.

    Vertex `i` is `ids[i]`, and class `c` is `classes[c]`. Vertices are numbered as they first
    appear, so later events never renumber them. Ids that are in no event are left out.
    """

    def __init__(
        self,
        sources: Any,
        targets: Any,
        times: Any,
        *,
        weights: Any = None,
        edge_x: Any = None,
        removed: Any = None,
        features: pd.DataFrame | None = None,
        labels: pd.Series | pd.DataFrame | None = None,
        time_unit: str | None = None,
        dated: bool = False,
    ) -> None:
        if np.ndim(times) != 1 or (size := len(times)) == 0:
            raise InputError("times must list at least one event.")
        if _is_dates(times):
            time_unit, dated = "s", True
        self.seconds = _span("time_unit", time_unit or "s") if time_unit or dated else None
        self.dated = flag("dated", dated)
        times = _column("times", _numeric(times), size)
        order = _time_order(times)
        self.times, self.weights = times[order], np.ones(size)
        self.edge_x, self.removed = np.zeros((size, 0)), np.zeros(size, bool)
        if weights is not None:
            self.weights = _column("weights", weights, size, 0)[order]
        if edge_x is not None:
            self.edge_x = _column("edge_x", edge_x, size)[order]
        if removed is not None:
            self.removed = _column("removed", removed, size)[order] != 0
        self.ids, senders, receivers = _number(sources, targets, times)
        self.senders, self.receivers = senders[order], receivers[order]

        self.features, self.labels, self.classes = None, None, None
        if features is not None:
            self.features = self._observe("features", pd.DataFrame(features))
        if labels is not None:
            table = pd.DataFrame(labels).dropna()
            if table.shape[1] == 1 and table.dtypes.iloc[0].kind != "f":
                codes, classes = pd.factorize(table.iloc[:, 0].to_numpy(), sort=True)
                table, self.classes = pd.DataFrame(codes, table.index), classes.tolist()
            self.labels = self._observe("labels", table)

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"EventStream({len(self):,} events, {len(self.ids):,} vertices)"

    def duration(self, name: str, value: float | str) -> float:
        """A number in the unit of `times`, or a span such as `"1d"` converted to that unit."""
        if not isinstance(value, str):
            return number(name, value)
        seconds = _span(name, value)
        if self.seconds is None:
            raise InputError(
                f"{name} is the span {value!r}, but the times are plain numbers, from "
                f"{self.times[0]:.15g} to {self.times[-1]:.15g}. Give {name} as a number, or read "
                "the data with a time_unit such as 's', or 'd' for a spreadsheet's day numbers."
            )
        return seconds / self.seconds

    def perturb_times(self, scale: float | str, *, key: PRNGKeyArray) -> Self:
        """Move each edge event by normal noise of size `scale`, but not past the stream's ends.

        Like the other two augmentations, it keeps the numbering of vertices, and does not touch
        removals or the events of vertices.
        """
        noisy = self._noisy(self.times, scale, generator(key, "perturb times"))
        return self._with(np.arange(len(self)), np.where(self._additions(), noisy, self.times))

    def remove_events(self, probability: float, *, key: PRNGKeyArray) -> Self:
        """Drop each edge event with `probability`."""
        draws = generator(key, "remove events").random(len(self))
        dropped = self._additions() & (draws < number("probability", probability, 0, 1))
        if dropped.all():
            raise InputError(f"A probability of {probability} left no event; lower it.")
        return self._with(np.flatnonzero(~dropped), self.times[~dropped])

    def add_events(self, share: float, scale: float | str, *, key: PRNGKeyArray) -> Self:
        """Copy a `share` of the edge events, with times perturbed by `scale`."""
        rng, originals = generator(key, "add events"), np.flatnonzero(self._additions())
        size = round(number("share", share, 0, 1) * len(originals))
        copied = rng.choice(originals, size, replace=False)
        times = np.append(self.times, self._noisy(self.times[copied], scale, rng))
        return self._with(np.append(np.arange(len(self)), copied), times)

    def _additions(self) -> np.ndarray:
        return (self.receivers >= 0) & ~self.removed

    def _noisy(self, times: np.ndarray, scale: Any, rng: np.random.Generator) -> np.ndarray:
        noise = rng.normal(0, self.duration("scale", scale), len(times))
        return np.clip(times + noise, self.times[0], self.times[-1])

    def _with(self, rows: np.ndarray, times: np.ndarray) -> Self:
        """A stream of these rows, at these times."""
        other, order = copy.copy(self), _time_order(times)
        other.times = times[order]
        for name in ("senders", "receivers", "weights", "edge_x", "removed"):
            setattr(other, name, getattr(self, name)[rows[order]])
        return other

    def _observe(self, name: str, table: pd.DataFrame) -> Observations:
        index = table.index
        for entry in index[index.duplicated()][:1].tolist():
            raise InputError(f"{name} has two rows for {entry!r}; keep one.")
        # As text, since one odd id makes a whole column of integers strings.
        own = pd.Index(self.ids).astype(str)
        vertices = own.get_indexer(index.get_level_values(0).astype(str))
        if not (vertices >= 0).any():
            raise InputError(
                f"No id in {name} is in an event: {name} has {index[:3].tolist()}, and the events "
                f"have {self.ids[:3].tolist()}."
            )
        times = np.full(len(table), -np.inf)
        if index.nlevels > 1:
            level = index.get_level_values(1)
            if _is_dates(level) and not self.dated:
                raise InputError(f"The times in {name} are dates, but those of the events are not.")
            times = _column(f"The times in {name}", _numeric(level), len(table))
            times = times / (self.seconds or 1) if _is_dates(level) else times
        try:
            values = table.to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold numbers: {error}.") from None
        if np.isinf(values).any() or values.shape[1] == 0:
            raise InputError(f"{name} needs columns of finite numbers, with NaN for none.")
        rows = np.lexsort((times, vertices))[(vertices < 0).sum() :]
        return Observations(vertices[rows], times[rows], values[rows])


def _time_order(times: np.ndarray) -> np.ndarray:
    if (times[1:] >= times[:-1]).all():
        return np.arange(len(times))
    # Whole numbers sort several times quicker.
    if np.abs(times).max() < 2**53 and ((whole := times.astype(np.int64)) == times).all():
        return sort_order(whole - whole.min())
    return np.argsort(times)


def _span(name: str, text: Any) -> float:
    """Seconds in a span. "m" is refused: it means minutes to some and months to others."""
    parts = re.fullmatch(r"\s*(\d*\.?\d+)?\s*([a-z]+)\s*", str(text).lower())
    unit = parts and (_SECONDS.get(parts[2]) or _SECONDS.get(parts[2].removesuffix("s")))
    if not (parts and unit):
        raise InputError(
            f"{name} must be a span such as '30s', '15min', '6h', '1d' or '2w'; got {text!r}."
        )
    return float(parts[1] or 1) * unit


def _is_dates(times: Any) -> bool:
    return pd.Index(times[:1]).inferred_type in ("datetime64", "datetime", "date")


def _numeric(times: Any) -> Any:
    if not _is_dates(times):
        return times
    dates: Any = pd.to_datetime(pd.Index(times), utc=True)
    return (dates - pd.Timestamp(0, tz="UTC").as_unit("s")).total_seconds()


def _column(name: str, values: Any, size: int, low: float = -np.inf) -> np.ndarray:
    array, rank = np.asarray(values), 2 if name == "edge_x" else 1
    if array.dtype.kind not in "iufb" or array.ndim != rank or len(array) != size:
        raise InputError(
            f"{name} must be numbers of shape ({size},{' edge features' * (rank - 1)}); got "
            f"{array.dtype} of shape {array.shape}."
        )
    array = array.astype(np.float64, copy=False)
    for at in np.argwhere(~np.isfinite(array) | (array < low))[:1]:
        wanted = "finite" + f" and at least {low:g}" * (low > -np.inf)
        raise InputError(f"{name} must be {wanted}, but row {at[0]} has {array[tuple(at)]}.")
    return array


def _number(sources: Any, targets: Any, times: np.ndarray) -> tuple[np.ndarray, ...]:
    """The ids in order of appearance, and the ends of each event as positions among them."""
    codes, names, earliest = [], [], []
    for name, column in (("sources", sources), ("targets", targets)):
        if np.ndim(column) != 1 or len(column) != len(times):
            raise InputError(f"{name} must list {len(times)} ids, one for each time.")
        if isinstance(column, pd.Categorical):
            code, distinct = column.codes, column.categories
        else:
            code, distinct = pd.factorize(pd.Series(column))
        seen = np.full(len(distinct) + 1, np.inf)  # the code -1 takes the spare entry
        np.minimum.at(seen, code, times)
        codes.append(code)
        earliest.append(seen[:-1])
        names.append(pd.Series(np.asarray(distinct, object)))
    for row in np.flatnonzero(codes[0] < 0)[:1]:
        raise InputError(f"sources lacks an id in row {row}.")
    together: Any = pd.concat(names).infer_objects()
    whole = together.dtype.kind in "iu" or (together.dtype.kind == "f" and not (together % 1).any())
    together = together.astype("int64") if whole and together.dtype.kind == "f" else together
    position, ids = pd.factorize(together if whole else together.astype(str), sort=True)
    positions = np.split(position, [len(names[0])])

    first = np.full(len(ids), np.inf)
    np.minimum.at(first, position, np.concatenate(earliest))
    # Shorter first among equals, so that "u2" precedes "u10" as 2 precedes 10.
    order = np.lexsort((np.zeros(len(ids)) if whole else pd.Index(ids).str.len(), first))
    rank = np.argsort(order).astype(np.int32)
    ends = (np.append(rank[p], np.int32(-1))[c] for c, p in zip(codes, positions, strict=True))
    return np.asarray(ids)[order[: np.isfinite(first).sum()]], *ends  # a category may go unused
