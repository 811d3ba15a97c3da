from ._build import build
from ._compare import compare, table
from ._kinds import register
from ._load import load
from ._report import environment
from ._run import redraw, run
from ._search import Range, search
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
    "redraw",
    "register",
    "run",
    "search",
    "solve",
    "sweep",
    "table",
]
