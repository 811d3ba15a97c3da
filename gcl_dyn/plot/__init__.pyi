from ._analysis import balance, bands, convergence, landscape, regret, saddle, work_precision
from ._analysis_graph import animation, costates
from ._figures import available, figure
from ._learning import comparison_figure, learning, learning_curves, ranking
from ._performance import performance
from ._process import degrees, densification, drift, homophily, time_curve
from ._search import importance, search_figures, spread
from ._terms import cumulated, shifts, terms
from ._value import policies, value

__all__ = [
    "animation",
    "available",
    "balance",
    "bands",
    "comparison_figure",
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
    "performance",
    "policies",
    "ranking",
    "regret",
    "saddle",
    "search_figures",
    "shifts",
    "spread",
    "terms",
    "time_curve",
    "value",
    "work_precision",
]
