import numpy as np
import pytest

import gcl_dyn
from gcl_dyn import InputError
from gcl_dyn.processes import Abrupt, TaskIncremental, checked_process
from tests import dense
from tests.processes.helpers import KEY


def test_only_wrappers_refuse_a_process_with_task_identity():
    graph = gcl_dyn.graph(np.eye(4), [0], [1], np.arange(4))
    tasks = TaskIncremental(graph, key=KEY)
    assert checked_process(tasks) is tasks
    with pytest.raises(InputError, match="no task identity"):
        Abrupt(tasks)
    with pytest.raises(InputError, match="must be a process; got GraphsTuple"):
        checked_process(graph)


def test_a_process_prints_as_one_line():
    assert str(dense.drifting()) == (
        "Snapshots from t = 0 to 2: pieces 1, vertices 7, candidate edges 16, features 3, targets 2"
    )
