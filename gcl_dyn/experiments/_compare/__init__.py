"""Several learners on identical streams and seeds."""

from ._compare import compare
from ._table import table

__all__ = ["compare", "table"]
