"""Readers of public graph formats and of your own tables, and conversion from other libraries.

Names load on first use, so nothing waits for pandas or pooch before it needs them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
