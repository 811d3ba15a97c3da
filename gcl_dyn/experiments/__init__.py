"""Experiment files: from TOML to objects, and from solves to a folder of results.

Names load on first use, so a run does not wait for what only sweeps and searches import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
