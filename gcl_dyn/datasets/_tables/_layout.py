"""Where a text table starts and how it is punctuated, judged from its first lines."""

import collections
import csv
import re
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..._errors import InputError
from .._reading import reading

ENCODING = "utf-8-sig"
COMMENTS = ("#", "%", "//")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_VALUE = re.compile(rf"{NUMBER.pattern}|\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}([T ].*)?")
_SAMPLE = 1000
_SPACES = r"\s+"


class Layout(NamedTuple):
    """`skipped` lines precede the first row, which has `width` cells. `names` may be None."""

    separator: str
    decimal: str
    skipped: int
    width: int
    names: list[str] | None


def plain(name: object) -> str:
    """A column's name without case, punctuation, or a unit in brackets."""
    return re.sub(r"[(\[].*?[)\]]|[\W_]", "", str(name).casefold())


def first_lines(path: Path, encoding: str = ENCODING, count: int = _SAMPLE) -> list[str]:
    with reading(path):
        lines = pd.read_csv(
            path,
            sep="\x1f",
            names=["line"],
            nrows=count,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            quoting=csv.QUOTE_NONE,
            encoding=encoding,
        )
    return lines["line"].tolist()


def find_layout(
    path: Path,
    known: Collection[str],
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    encoding: str,
) -> Layout:
    """`known` holds the plain names by which a header is told from a title or a row."""
    lines = [line.strip(" ") for line in first_lines(path, encoding)]
    if not (filled := [line for line in lines if line.strip()]):
        raise InputError(f"{path} has no rows.")
    body = [line for line in filled if not line.startswith(COMMENTS)] or filled
    separator = _SPACES if separator == " " else separator or _separator(body)
    width = _usual_width(body, separator)[0]
    rows = [_cells(line, separator) for line in lines]

    top = None if header is False else _named_header(lines[:100], separator, width, known)
    if top is None and header is not False:
        content = [*islice((i for i, row in enumerate(rows) if not _is_note(row, width)), 2)]
        if content and (header or _heads(*(rows[i] for i in content), known=known)):
            top = content[0]
    start = 0 if top is None else top + 1
    # Below a header, a short line is a faulty row and no title.
    while start < len(rows) and _is_note(rows[start], width):
        if top is not None and any(rows[start]) and not lines[start].startswith(COMMENTS):
            break
        start += 1
    if start == len(rows):
        raise InputError(f"{path} has no rows of at least two columns.")
    _check_skipped(path, lines[:start], rows, width)
    names = None if top is None else _cells(lines[top].lstrip("#%/ "), separator)
    cells = [cell for row in rows[start:] for cell in row]
    width = max(width, len(rows[start]), len(names or ()))
    return Layout(separator, decimal or _decimal(path, cells, separator), start, width, names)


def _check_skipped(path: Path, skipped: list[str], rows: list[list[str]], width: int) -> None:
    """No row may be lost with the lines above the first."""
    shape = [bool(_VALUE.fullmatch(cell)) for cell in rows[len(skipped)]]
    values = 0
    for i, line in enumerate(skipped):
        if line.count('"') % 2 and re.search(r'(^|[,;|\s])"', line):  # pandas would skip further
            raise InputError(f"{path}, line {i + 1}: a quotation mark is not closed in its line.")
        alike = [bool(_VALUE.fullmatch(cell)) for cell in rows[i]] == shape and all(rows[i][:width])
        values += sum(shape) * (alike and not line.startswith(COMMENTS))
        if values > 1:  # a title may hold one
            raise InputError(f"{path}, line {i + 1}: a row stands above the header; move it below.")


def _is_note(cells: list[str], width: int) -> bool:
    """Whether a line is blank, a title or a comment, rather than a header or a row."""
    filled = [cell for cell in cells if cell]
    values = sum(bool(_VALUE.fullmatch(cell)) for cell in filled)
    if filled and filled[0].startswith(COMMENTS):  # but an id may start so, as a hashtag does
        return not (values and len(cells) == width and re.match(r"[#%/]+\w", filled[0]))
    return len(filled) < 2 or (len(cells) != width and 2 * values <= len(filled))


def _named_header(
    lines: list[str], separator: str, width: int, known: Collection[str]
) -> int | None:
    """The first line, even a comment, that has a row's width, two known names and no values."""
    for i, line in enumerate(lines):
        cells = _cells(line.lstrip("#%/ "), separator)
        named = {plain(cell) for cell in cells} & {*known}
        fits = len(cells) >= width - 1 and not any(cells[width:])
        # In a row, vertices may be called "u" and "v".
        if fits and len(named) > 1 and not any(map(_VALUE.fullmatch, cells)):
            return i
    return None


def _heads(first: list[str], second: Sequence[str] = (), *, known: Collection[str]) -> bool:
    """Whether the first line is a header: it starts with "id", or is words above values."""
    if plain(first[0]) == "id" and "id" in known:
        return True
    if any(map(_VALUE.fullmatch, first)):
        return False
    return any(map(_VALUE.fullmatch, second)) or any(plain(c) in known for c in first if c[1:])


def _cells(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        line, separator = line.replace("\t", " ").strip(), " "
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _usual_width(lines: list[str], separator: str) -> tuple[int, float]:
    """The commonest number of cells (that of later lines, in a tie), and its share of the lines."""
    widths = collections.Counter(len(_cells(line, separator)) for line in reversed(lines))
    width, times = widths.most_common(1)[0]
    return width, times / len(lines)


def _separator(lines: list[str]) -> str:
    # Commas come late, as they may be decimal; and spaces last, as they occur in dates and names.
    for separator in "\t;|,":
        width, share = _usual_width(lines[-50:], separator)
        if width > 1 and share > 0.3 and separator in lines[-1] + lines[len(lines) // 2]:
            spaced = separator == "," and width == 2 and re.search(r"\S \S+ \S*\d,\d", lines[-1])
            return _SPACES if spaced else separator
    return _SPACES


def _decimal(path: Path, cells: list[str], separator: str) -> str:
    """The decimal mark. One that could be grouping thousands throughout is not guessed."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    commas, points = ([cell for cell in numbers if mark in cell] for mark in ",.")
    usual = "," if separator == ";" else "."
    if bool(commas) == bool(points):
        return "." if points else usual
    mark, found = (",", commas) if commas else (".", points)
    if mark != usual and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in found):
        raise InputError(
            f"{path}: in {found[0]!r} the {mark!r} may be a decimal mark or group thousands. Pass "
            f"decimal={mark!r}, or save the numbers without grouping."
        )
    return mark
