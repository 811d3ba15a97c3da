"""Processes: graphs that change over continuous task time.

Names load on first use, so a generator does not wait for pandas, which events need.
"""

import lazy_loader

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# These serve the layers above, and are no part of the interface.
_INTERNAL = {"Labelled", "Padded", "Room", "Scaling", "checked_process", "labelled"}
__all__ = [name for name in _names if name not in _INTERNAL]  # pyright: ignore


def __dir__() -> list[str]:
    return __all__
