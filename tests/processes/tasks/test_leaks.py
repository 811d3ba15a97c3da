import itertools

import numpy as np
import pytest

from gcl_dyn.processes import (
    ClassIncremental,
    DomainIncremental,
    TimeIncremental,
)
from tests.processes.helpers import KEY, same
from tests.processes.tasks.helpers import (
    DATA,
    LEVELS,
    at_level,
    equal,
    shown,
    training_data,
)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("scenario", [ClassIncremental, DomainIncremental, TimeIncremental])
def test_a_later_task_does_not_change_an_earlier_one(scenario, level):
    options = dict(normalise="standard", between=level != "graph", key=KEY)
    options |= dict(tasks=2) if scenario is TimeIncremental else {}
    process = scenario(**DATA[level], **options)
    later = np.asarray(process.task) == 1
    y = np.arange(len(later)) % 4
    other = at_level(level, np.where(later, np.minimum(y + (np.arange(len(y)) < 20), 3), y))
    if level == "graph":
        for graph in itertools.compress(other["data"], later):
            graph.nodes["x"] += 1
    else:
        graph, absent = other["data"], shown(process, 0)[0].present == 0
        graph.nodes["x"][absent] += 1
        graph.edges["phi"][shown(process, 0)[1] == 0] += 1
    changed = scenario(**other, **options)
    assert equal(training_data(process, 0), training_data(changed, 0))
    assert not equal(training_data(process, 1), training_data(changed, 1))


@pytest.mark.parametrize("level", LEVELS)
def test_held_out_labels_change_no_training_data(level):
    options = dict(tasks=2, normalise="standard", key=KEY)
    process = TimeIncremental(**DATA[level], **options)
    y, train = np.argmax(process.whole.y, 1), np.asarray(process.whole.train) > 0
    changed = TimeIncremental(**at_level(level, np.where(train, y, 3 - y)), **options)
    assert not same(process.whole.y, changed.whole.y)
    assert all(equal(training_data(process, k), training_data(changed, k)) for k in range(2))
