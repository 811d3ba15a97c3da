import networkx as nx
import numpy as np
import pytest

from gcl_dyn.graphs import SparseMatrix
from gcl_dyn.processes.transforms import DummyVertex
from tests.processes.helpers import adjacency, frames, static


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("width", [3, 200])
def test_the_dummy_joins_all_and_is_marked(flag, width):
    x = np.eye(12, width)
    plain = static(12, 5, x=x, edge_x=np.full((10, 1), 7.0))
    process = DummyVertex(flag).wrap(plain)
    frame = frames(process, [0])
    matrix = np.pad(adjacency(plain, frames(plain, [0]))[0], (0, 1), constant_values=1)
    matrix[-1, -1] = 0
    np.testing.assert_array_equal(adjacency(process, frame)[0], matrix)
    assert process.topology.edges == 10 + 2 * 12 and nx.diameter(nx.Graph(matrix)) == 2
    marked = np.pad(x, (0, 1))
    marked[-1, -1] = 1
    np.testing.assert_array_equal(frame.x[0], marked[:, : width + flag])
    assert frame.edge_x[0].tolist() == [[7, 0][: 1 + flag]] * 10 + [[0, 1][: 1 + flag]] * 24
    assert frame.train[0].tolist() == process.training_vertices().tolist() == [1] * 12 + [0]
    assert isinstance(process.frame(0, 0.0).x, SparseMatrix) == (width == 200)
