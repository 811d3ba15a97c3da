"""Figures. Each takes optional axes, returns them, and changes no global style.

Names load on first use, so a run does not wait for what only other figures import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
