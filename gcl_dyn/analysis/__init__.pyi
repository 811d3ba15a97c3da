from ._certificate import Certificate, certificate
from ._convergence import ascent_convergence, descent_convergence
from ._ensemble import bands, ensemble, paired
from ._many import solve_many
from ._regret import regret
from ._remainder import remainder
from ._slices import landscape, saddle
from ._studies import balance, work_precision
from ._tasks import task_scores

__all__ = [
    "Certificate",
    "ascent_convergence",
    "balance",
    "bands",
    "certificate",
    "descent_convergence",
    "ensemble",
    "landscape",
    "paired",
    "regret",
    "remainder",
    "saddle",
    "solve_many",
    "task_scores",
    "work_precision",
]
