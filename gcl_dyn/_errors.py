"""The two ways a call fails, and the checks on plain arguments that every layer shares."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
import psutil


class InputError(ValueError):
    """An argument or a file is wrong. The message says which, and how to fix it."""


class SolveError(RuntimeError):
    """A computation failed. The message names the time and the likely cause."""


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def count(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number, at least {minimum}; got {value!r}.")
    return int(value)


def counts(name: str, values: Any) -> tuple[int, ...]:
    if not isinstance(values, list | tuple):
        raise InputError(
            f"{name} must be a list of whole numbers, such as [10, 5]; got {values!r}."
        )
    return tuple(count(name, value) for value in values)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false; got {value!r}.")
    return bool(value)


def number(
    name: str, value: Any, low: float = 0.0, high: float = np.inf, *, positive: bool = False
) -> float:
    """A finite number in `[low, high]`, and above 0 if `positive`."""
    array = np.asarray(value)
    if array.shape != () or array.dtype.kind not in "iuf" or not np.isfinite(array):
        raise InputError(f"{name} must be one finite number; got {value!r}.")
    if positive and array <= 0:
        raise InputError(f"{name} must be above 0; got {value}.")
    if not low <= array <= high:
        wanted = f"at least {low:g}" if high == np.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be {wanted}; got {value}.")
    return float(array)


def increasing(name: str, times: Any, minimum: int = 1) -> np.ndarray:
    """Finite, strictly increasing times, in double precision."""
    array = np.asarray(times)
    if array.ndim != 1 or array.dtype.kind not in "iuf" or len(array) < minimum:
        raise InputError(f"{name} must be a list of at least {minimum} numbers; got {times!r}.")
    array = array.astype(np.float64)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite; got {array[~np.isfinite(array)][0]}.")
    for i in np.flatnonzero(np.diff(array) <= 0)[:1]:
        raise InputError(
            f"{name} must increase, but {name}[{i + 1}] = {array[i + 1]:.15g} follows "
            f"{array[i]:.15g}. Sort by time and drop repeats."
        )
    return array


def require_memory(needed: float, what: str) -> None:
    """Refuse, before allocating, something that needs more bytes than the machine has."""
    total = psutil.virtual_memory().total
    if needed > total:
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB, but this machine has {total / 1e9:,.1f} GB."
        )
