"""Figures. Each takes optional axes, returns them, and changes no global style."""

from ._figures import available, figure
from ._performance import performance
from ._process import degrees, densification, drift, homophily, time_curve
from ._terms import cumulated, shifts, terms
from ._value import policies, value

__all__ = [
    "available",
    "cumulated",
    "degrees",
    "densification",
    "drift",
    "figure",
    "homophily",
    "performance",
    "policies",
    "shifts",
    "terms",
    "time_curve",
    "value",
]
