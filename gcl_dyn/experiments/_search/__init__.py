"""Searching for the settings that score best on validation data, with Optuna."""

from ._search import search
from ._space import Range

__all__ = ["Range", "search"]
