"""The values that `--over` gives to each key."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

from .. import experiments
from .._errors import InputError


def over(words: list[str], parse: Callable[[str], Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for word in words:
        key, _, text = (part.strip() for part in word.partition("="))
        if not key or not text or key in values:
            raise InputError(f"--over takes table.key=values, once for each key; got {word!r}.")
        values[key] = parse(text)
    return values


def ranged(text: str) -> Any:
    """`LOW..HIGH`, `log:LOW..HIGH`, or else a list."""
    span = re.fullmatch(r"(log:)?([-+\d.eE]+)\.\.([-+\d.eE]+)", text)
    if span is None:
        return listed(text)
    return experiments.Range(_scalar(span[2]), _scalar(span[3]), log=bool(span[1]))


def listed(text: str) -> list[Any]:
    """A TOML list. A shell eats quotes, so words between commas will do, in brackets or not."""
    whole = _scalar(text)
    if isinstance(whole, list):
        return whole
    return [_scalar(word.strip()) for word in text.removeprefix("[").removesuffix("]").split(",")]


def _scalar(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        return text
