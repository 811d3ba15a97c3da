"""Processes: graphs that change over continuous task time.

Names load on first use, so a generator does not wait for pandas, which events need.
"""

import lazy_loader

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# These serve the layers above, and are no part of the interface.
__all__ = [n for n in _names if n not in ("Labelled", "Padded", "Room", "Scaling", "labelled")]


def __dir__() -> list[str]:
    return __all__
