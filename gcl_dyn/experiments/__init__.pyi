from ._build import build
from ._compare import compare, table
from ._folder import redraw, run
from ._load import load, presets
from ._report import environment
from ._resolve import resolve
from ._search import search
from ._search_space import Range
from ._solve import solve
from ._store import open_result
from ._sweep import sweep
from ._trained import load_model

__all__ = [
    "Range",
    "build",
    "compare",
    "environment",
    "load",
    "load_model",
    "open_result",
    "presets",
    "redraw",
    "resolve",
    "run",
    "search",
    "solve",
    "sweep",
    "table",
]
