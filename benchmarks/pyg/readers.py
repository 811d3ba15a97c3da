"""PyG's own readers."""

import numpy as np
from torch_geometric.io import read_planetoid_data, read_tu_data

from ..harness import Work
from ..peers import summary


def _summary(data, ends):
    return summary.of_graphs([(*ends, len(data.x), data.x.numpy(), data.y.numpy())])


def planetoid(path):
    return Work(
        lambda: read_planetoid_data(path, "set"), lambda d: _summary(d, d.edge_index.numpy())
    )


def tu(path):
    """It gives the graphs collated, with their slices, where we give a list."""

    def answer(found):
        data, slices = found[0], {name: at.numpy() for name, at in found[1].items()}
        starts = slices["x"][:-1].repeat(np.diff(slices["edge_index"]))
        return _summary(data, data.edge_index.numpy() + starts)

    return Work(lambda: read_tu_data(path, "SET"), answer)
