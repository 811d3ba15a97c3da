from ._costates import animation, costates
from ._figures import available, figure, png
from ._planes import landscape, saddle
from ._process import degrees, densification, drift, homophily, time_curve
from ._search import importance, spread
from ._studies import balance, bands, convergence, regret, work_precision
from ._style import line
from ._tasks import learning, learning_curves, performance, ranking
from ._terms import cumulated, shifts, terms
from ._value import policies, value

__all__ = [
    "animation",
    "available",
    "balance",
    "bands",
    "convergence",
    "costates",
    "cumulated",
    "degrees",
    "densification",
    "drift",
    "figure",
    "homophily",
    "importance",
    "landscape",
    "learning",
    "learning_curves",
    "line",
    "performance",
    "png",
    "policies",
    "ranking",
    "regret",
    "saddle",
    "shifts",
    "spread",
    "terms",
    "time_curve",
    "value",
    "work_precision",
]
