"""What can be said of solutions: remainders, regret, expectations, equilibria and convergence.

Names load on first use, so a run does not wait for what only a study imports.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
