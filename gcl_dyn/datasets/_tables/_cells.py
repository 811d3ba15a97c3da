"""A table's columns as ids, numbers and times. A cell that is none is reported with its line."""

import contextlib
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow
from pandas.api.types import infer_dtype
from pandas.errors import DtypeWarning
from pandas.tseries.api import guess_datetime_format

from ..._errors import InputError
from .._reading import reading
from ._layout import COMMENTS, NUMBER, Layout, plain

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
_TEXT = pd.ArrowDtype(pyarrow.string())  # several times quicker to parse than str
# With brackets, a currency, grouping, a trailing minus or a unit.
_MISSPELT = "[-+−($€£ ]*[0-9][0-9.,'\u00a0\u202f ]*([-)%€]|[\u00a0 ][^0-9 ]{1,5})?"
_UNITS = dict(s=1, ms=1e3, us=1e6, ns=1e9)
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class Times(NamedTuple):
    values: np.ndarray
    unit: str | None
    dated: bool


class Table(NamedTuple):
    """Columns are numbered from 0, and the index holds the numbers of the lines or rows."""

    cells: pd.DataFrame
    names: list[str] | None
    where: str
    decimal: str = "."

    @staticmethod
    def of(frame: pd.DataFrame, where: str) -> Table:
        if not isinstance(frame, pd.DataFrame) or frame.empty:
            raise InputError(f"{where} must be a table with at least one row.")
        if any(frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        unnamed = list(frame.columns) == list(range(frame.shape[1]))
        cells = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        return Table(cells, None if unnamed else list(map(str, frame.columns)), f"{where}, row")

    @staticmethod
    def as_written(
        path: Path, layout: Layout, encoding: str, text: Collection[int], rows: int | None = None
    ) -> Table:
        """Every line is a row. The `text` columns stay text, so that the ids 07 and 7 differ."""
        with reading(path), warnings.catch_warnings(action="ignore", category=DtypeWarning):
            cells: Any = pd.read_csv(
                path,
                sep=layout.separator,
                decimal=layout.decimal,
                names=range(layout.width),
                skiprows=layout.skipped,
                nrows=rows,
                dtype=dict.fromkeys(text, _TEXT),
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                encoding=encoding,
            )
        objects = cells.columns[cells.dtypes == object]  # noqa: E721 (elementwise)
        if mixed := [i for i in objects if infer_dtype(cells[i]).startswith("mixed")]:
            return Table.as_written(path, layout, encoding, [*text, *mixed], rows)
        cells.index += layout.skipped + 1
        return Table(cells, None, f"{path}, line", layout.decimal)

    @staticmethod
    def parse(
        path: Path, layout: Layout, encoding: str, text: Collection[int], rows: int | None = None
    ) -> Table:
        """`as_written`, with names, and without blank lines, comments or empty last columns."""
        table = Table.as_written(path, layout, encoding, text, rows)
        cells: Any = table.cells
        alone = np.logical_and.reduce([cells[i].isna() for i in cells.columns[1:]])
        bare = cells[0][alone].astype(object).fillna("").astype(str)
        bare = bare[bare.str.strip().eq("") | bare.str.startswith(COMMENTS)]
        notes = bare.index
        if cells[0].dtype.kind not in "iufb":  # a comment may have as many cells as a row
            commented = cells[0].astype(_TEXT).str.startswith(tuple(f"{c} " for c in COMMENTS))
            notes = notes.union(cells.index[commented.to_numpy(bool, na_value=False)])
        cells = cells.drop(notes) if len(notes) else cells
        table, names = table._replace(cells=cells), layout.names
        for column in reversed(range(layout.width)):
            if names is not None and column >= len(names):
                table.check(column, cells[column].isna(), "empty, as the header has no name for it")
            if cells[column].notna().any() or (names is not None and any(names[column:])):
                break
            del cells[column]
        return table._replace(names=names and names[: cells.shape[1]])

    def name(self, column: int) -> str:
        return plain(self.names[column]) if self.names else ""

    def check(self, column: int, good: Any, wanted: str) -> None:
        if not np.all(good):
            self.refuse(column, int(np.argmin(good)), wanted)

    def refuse(self, column: int, row: int, wanted: str) -> NoReturn:
        value = self.cells[column].iloc[row]
        name = repr(self.names[column]) if self.names else f"column {column + 1}"
        found = "nothing" if pd.isna(value) else repr(str(value)[:60])
        raise InputError(
            f"{self.where} {self.cells.index[row]}: {name} has {found}, but must be {wanted}."
        )

    def text(self, column: int) -> pd.Series:
        """Cells in lower case, without surrounding space."""
        return self.cells[column].astype(object).fillna("").astype(str).str.strip().str.lower()

    def words(self, column: int) -> pd.Categorical:
        """Cells without surrounding space: integers if all are written as such, or else text."""
        codes, distinct = pd.factorize(_integers(self.cells[column]))
        words = pd.Series(np.asarray(distinct) if distinct.dtype != _TEXT else distinct)
        if words.dtype.kind not in "iu":
            words = _normalised(words.astype(str).str.strip(), "NFC")
            if words.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all():
                words = words.astype("int64")
            elif words.str.fullmatch(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?(e[-+][0-9]+)?").all():
                floats = words.str.replace(",", ".").astype(float)  # as NumPy saves integers
                exact = ((floats % 1 == 0) & (floats.abs() < 2**53)).all()
                words = floats.astype("int64") if exact else words
        merged, distinct = pd.factorize(words, sort=True)
        return pd.Categorical.from_codes(np.append(merged, -1)[codes], distinct, validate=False)

    def ids(self, column: int, optional: Any = False) -> pd.Categorical:
        """`optional` marks the rows that may lack one."""
        ids = self.words(column)
        self.check(column, (ids.codes >= 0) | optional, "an id")
        if ids.categories.dtype.kind not in "iu":
            text = pd.Series(ids.categories).str.lower()
            rounded = text.str.fullmatch(r"\d([.,]\d+)?e\+\d\d").to_numpy(bool)
            wanted = "an id in full, not one that a spreadsheet has rounded"
            self.check(column, ~np.append(rounded, False)[ids.codes], wanted)
            odd = ~text.str.fullmatch(r"-?[0-9]+").to_numpy(bool)
            # "NA" may be a country, but not among numbers.
            stray = text.isin(MISSING) | text.str.fullmatch(r"-?(inf|\d+[.,]\d+)|#.*")
            if not odd.all() and (stray == odd).all():
                self.check(column, ~np.append(odd, False)[ids.codes], "a whole number")
            if 0 < odd.mean() <= 0.25:
                word = ids.categories[odd][0]
                warnings.warn(f"{word!r} is among numbers, and counts as an id too.", stacklevel=2)
        return ids

    def numbers(self, column: int, optional: Any = False) -> np.ndarray:
        values, blank = self._numbers(column)
        fix = f"a finite number with the decimal mark {self.decimal!r} and no grouping or unit"
        self.check(column, np.isfinite(values) | (blank & optional), fix)
        return values

    def matrix(self, columns: slice = slice(None), optional: bool = False) -> np.ndarray:
        """The `numbers` of several columns; integers, if all are written as such."""
        block = self.cells.iloc[:, columns]
        if all(dtype.kind in "iuf" for dtype in block.dtypes):
            values = block.to_numpy()
            if np.isfinite(values).all():
                return values
        return np.stack([self.numbers(column, optional) for column in block], axis=1)

    def is_numeric(self, column: int) -> bool:
        """Whether a column is meant to hold numbers, even if they are misspelt."""
        values, blank = self._numbers(column)
        if blank.all() or np.isfinite(values[~blank]).mean() >= 0.5:
            return not blank.all()
        text = self.cells.loc[~blank, column].astype(str).str.strip()
        return bool(text.str.fullmatch(_MISSPELT).mean() > 0.5)

    def times(self, column: int, unit: str | None = None, form: str | None = None) -> Times:
        """Dates become Unix times. Numbers are taken as such if they lie from 1973 to 2096."""
        cells = self.cells[column]
        self.check(column, cells.notna(), "a time")
        numeric = np.mean([bool(NUMBER.fullmatch(str(cell))) for cell in cells.iloc[:9]]) > 0.5
        if form is None and (cells.dtype.kind in "iuf" or numeric):
            return self._numeric_times(column, unit)
        dates = cells if cells.dtype.kind == "M" else self._dates(column, form)
        epoch = pd.Timestamp(0, tz="UTC").as_unit("s")
        since = pd.to_datetime(dates, utc=True, cache=False) - epoch
        return Times(since.dt.total_seconds().to_numpy(), "s", True)

    def _numeric_times(self, column: int, unit: str | None) -> Times:
        values = self.numbers(column)
        least = f"{values.min():.0f}"
        if unit is None and (form := _COMPACT.get(len(least))) and least[:2] in ("19", "20"):
            sample = pd.Series(values[:1000]).astype("int64").astype(str)
            if (
                pd.to_datetime(sample, format=form, errors="coerce")
                .dt.strftime(form)
                .equals(sample)
            ):
                self.refuse(column, 0, f"read with time_format={form!r} or with a time_unit")
        for name, size in _UNITS.items():
            unix = (1e8 * size <= values) & (values < 4e9 * size)
            if unit in (None, name) and unix.all():
                return Times(values / size, "s", True)
            if unit is None and unix.mean() >= 0.5:
                # Far from the rest lies a 0 for "unknown", a title's year, or another unit.
                low, high = values[unix].min(), values[unix].max()
                near = (values >= 2 * low - high) & (values <= 2 * high - low)
                if not near[~unix].any():
                    self.check(column, unix, f"a Unix time in {name} too (or pass a time_unit)")
        return Times(values, unit, False)

    def _numbers(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The values, with NaN for what is no number; and which cells are blank."""
        cells = self.cells[column]
        if cells.dtype.kind in "iufb":
            return cells.to_numpy(float, na_value=np.nan), cells.isna().to_numpy()
        text = self.text(column)
        blank = text.isin(MISSING).to_numpy()
        text = text.str.replace("−", "-").replace({"true": "1", "false": "0"})
        if self.decimal == ",":
            text = text.str.replace(".", "?").str.replace(",", ".")
        return np.asarray(pd.to_numeric(text, errors="coerce"), float), blank

    def _dates(self, column: int, form: str | None) -> pd.Series:
        text = self.cells[column].astype(str).str.strip()
        for zone in (None, "UTC") if form is None else ():
            # Strict ISO dates, all with a zone or all without, are read ten times faster so.
            with contextlib.suppress(pyarrow.ArrowInvalid):
                return pyarrow.array(text).cast(pyarrow.timestamp("us", zone)).to_pandas()
        forms = [form or "ISO8601"]
        if form is None and not text.iloc[0][:4].isdigit():
            with warnings.catch_warnings(action="ignore"):
                guesses = {guess_datetime_format(text.iloc[0], dayfirst=d) for d in (True, False)}
            forms = sorted(guess for guess in guesses if guess) or forms
        try:
            readings = [pd.to_datetime(text, format=f, errors="coerce", utc=True) for f in forms]
        except ValueError as error:
            raise InputError(f"time_format {form!r} is not valid: {error}") from None
        best = max(readings, key=pd.Series.count)
        like = "an ISO date, or read with a time_format" if forms == ["ISO8601"] else None
        # pandas also reads "now" and "today", which would give a new result each time.
        self.check(column, best.notna() & text.str.contains(r"\d"), like or f"like {forms[0]!r}")
        if readings[0].count() == readings[-1].count():
            fix = "read with time_format " + " or ".join(map(repr, forms))
            self.check(column, readings[0] == readings[-1], f"{fix}: day and month are ambiguous")
        zoned = text.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$")
        self.check(column, zoned == zoned.iloc[0], "like the first row, with a time zone or none")
        return best


def positions(ids: pd.Categorical, among: pd.Index) -> np.ndarray:
    """Where each id is, or -1. The number 7 and the text "7" are one id."""
    names = ids.categories
    if names.dtype != among.dtype:
        names, among = names.astype(str), among.astype(str)
    return among.get_indexer(names)[ids.codes]


def warn_of_twins(*columns: pd.Categorical) -> None:
    """Ids stay as written, but some differ only by a slip, such as in letter case."""
    if all(column.categories.dtype.kind in "iu" for column in columns):
        return
    ids = pd.concat(pd.Series(column.categories.astype(str)) for column in columns)
    ids = ids.drop_duplicates(ignore_index=True)
    text = _normalised(ids.str.lower(), "NFKC").str.rstrip(".").str.lstrip("0")
    for word in text[text.duplicated()].iloc[:1]:
        warnings.warn(f"{ids[text == word].tolist()} look alike, but are kept apart.", stacklevel=3)


def _integers(cells: Any) -> pd.Series:
    """Text as integers, if that loses nothing: they are far quicker to tell apart."""
    if cells.dtype == _TEXT and not cells.hasnans:
        with contextlib.suppress(pyarrow.ArrowInvalid):
            text = pyarrow.array(cells)
            text[:1].cast("int64")  # to fail on a whole column takes as long as to succeed
            if (whole := text.cast("int64")).cast("string").equals(text):
                return whole.to_pandas()
    return cells


def _normalised(words: pd.Series, form: Literal["NFC", "NFKC"]) -> pd.Series:
    return words if "".join(words.tolist()).isascii() else words.str.normalize(form)
