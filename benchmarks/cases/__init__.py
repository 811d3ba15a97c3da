"""Every case, as plain data. A name is `group/case`, and a group's cases stand together."""

from . import data, learning, machine, targets

CASES = [*targets.CASES, *learning.CASES, *data.CASES, *machine.CASES]
