"""Where a text table starts and how it is punctuated, judged from its first lines."""

import collections
import contextlib
import csv
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .._errors import InputError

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


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong while a file is parsed becomes one message that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the expected encoding. Save it as UTF-8, or pass its "
            "encoding, such as 'utf-16' or 'cp1252'."
        ) from None
    except Exception as error:  # each library and compression has errors of its own
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip()
        raise InputError(f"Cannot read {path}: {cause}") from None


def plain(name: object) -> str:
    """A column's name without case, punctuation, or a unit in brackets."""
    return re.sub(r"[(\[].*?[)\]]|[\W_]", "", str(name).casefold())


def first_lines(path: Path, encoding: str = "utf-8-sig", count: int = _SAMPLE) -> list[str]:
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
    body = [line for line in lines if line.strip() and not line.startswith(COMMENTS)]
    if not body:
        raise InputError(f"{path} has no rows.")
    separator = _SPACES if separator == " " else separator or _separator(body)
    width = _usual_width(body, separator)[0]
    rows = [_cells(line, separator) for line in lines]

    names, start = None, 0
    for start, (line, cells) in enumerate(zip(lines, rows, strict=True)):
        comment, filled = line.lstrip('"').startswith(COMMENTS), [cell for cell in cells if cell]
        if comment:
            cells = _cells(line.lstrip("#%/ "), separator)
        values = sum(bool(_VALUE.fullmatch(cell)) for cell in filled)
        fits = len(cells) >= width - 1 and not any(cells[width:])
        named = sum(plain(cell) in known for cell in cells)
        if header is not False and fits and named > comment and (named > 1 or len(filled) > 1):
            if named > 1 or not (values == 1 and len(filled) == 2):  # not "Date, 2024-01-01"
                names = cells
                if named > 1:
                    break
        elif comment or len(filled) < 2 or (2 * values <= len(filled) and len(cells) != width):
            continue
        elif names is None and header is not False and (header or _heads(cells, rows[start + 1 :])):
            names = cells
        elif names is None and _above_header(rows[start + 1 : start + 20], known):
            continue
        else:
            start -= 1
            break
    start += 1
    while start < len(rows) and (not any(rows[start]) or lines[start].startswith(COMMENTS)):
        start += 1
    if start == len(rows):
        raise InputError(f"{path} has no rows of at least two columns below its header.")
    cells = [cell for row in rows[start:] for cell in row]
    width = max(width, len(rows[start]), len(names or ()))
    return Layout(separator, decimal or _decimal(path, cells, separator), start, width, names)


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


def _heads(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a line of words stands above a line with numbers or dates."""
    following = next((row for row in below if any(row)), [])
    return not any(map(_VALUE.fullmatch, cells)) and any(map(_VALUE.fullmatch, following))


def _above_header(below: list[list[str]], known: Collection[str]) -> bool:
    return any(sum(plain(cell) in known for cell in set(row)) > 1 for row in below)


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
