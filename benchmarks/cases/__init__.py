"""Every case, as plain data. A name is `group/case`."""

from . import targets

CASES = [*targets.CASES]
