"""The values that `--over` and `--read` give to each key."""

import re
from collections.abc import Callable
from typing import Any

from .. import experiments
from .._errors import InputError
from ..experiments._load import literal


def by_key(option: str, words: list[str], parse: Callable[[str], Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for word in words:
        key, _, text = (part.strip() for part in word.partition("="))
        if not key or not text or key in values:
            raise InputError(f"{option} takes key=value, once for each key; got {word!r}.")
        values[key] = parse(text)
    return values


def ranged(text: str) -> Any:
    """`LOW..HIGH`, `log:LOW..HIGH`, or else a list."""
    span = re.fullmatch(r"(log:)?([-+\d.eE]+)\.\.([-+\d.eE]+)", text)
    if span is None:
        return listed(text)
    return experiments.Range(literal(span[2]), literal(span[3]), log=bool(span[1]))


def listed(text: str) -> list[Any]:
    """A TOML list. A shell eats quotes, so words between commas will do, in brackets or not."""
    whole = literal(text)
    if isinstance(whole, list):
        return whole
    return [literal(word.strip()) for word in text.removeprefix("[").removesuffix("]").split(",")]
