import numpy as np
import pytest

from gcl_dyn import InputError
from gcl_dyn.datasets import labelled_graph
from gcl_dyn.processes import (
    ClassIncremental,
    ClassStream,
    DomainIncremental,
    TimeIncremental,
)
from tests.processes.helpers import KEY, random_graph
from tests.processes.tasks.helpers import molecules, rated


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(data=random_graph(y=np.ones((12, 1)))), "need integer classes"),
        (dict(classes_per_task=5), "classes_per_task is 5, but the data have 4"),
        (dict(classes_per_task=0), "at least 1"),
        (dict(split="public"), "the graph has none"),
        (dict(split="random"), "'public' or three fractions"),
        (dict(split=(0.5, 0.2, 0.2)), "sum to 1"),
        (dict(split=(0, 0.5, 0.5)), "must be above 0"),
        (dict(key=None), "needs a key"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        ClassIncremental(**dict(data=random_graph(), key=KEY) | options)


def broken(**fields):
    first, second = molecules(graphs=2)
    return [first, second._replace(**fields)]


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (ClassIncremental, dict(data="cora"), "a graph or a list of graphs; got str"),
        (ClassIncremental, dict(data=[]), "empty list"),
        (ClassIncremental, dict(data=[1]), "Item 0 of data is no graph"),
        (ClassIncremental, dict(data=[random_graph()]), "Graph 0 has no 'y' in its globals"),
        (ClassIncremental, dict(data=broken(senders=np.arange(4))), "Graph 1 has senders outside"),
        (ClassIncremental, dict(data=broken(senders=np.arange(3))), "differ in length"),
        (ClassIncremental, dict(data=broken(nodes=dict(x=np.ones((3, 5))))), "Graph 1 has x of"),
        (ClassIncremental, dict(data=broken(globals=dict(y=-2))), r"globals: .* y\[1\] is -2"),
        (ClassIncremental, dict(data=molecules(), between=True), "no edge joins two"),
        (ClassIncremental, dict(data=molecules(), edge_y=0), "the data are a list"),
        (ClassIncremental, dict(data=random_graph(y=np.full(12, -1))), "given as edge_y"),
        (ClassIncremental, dict(future=True), "future needs between"),
        (ClassIncremental, dict(order="size"), "order must be one of"),
        (ClassIncremental, dict(order=[0, 0]), "distinct classes from 0 to 3"),
        (ClassIncremental, dict(order=[0, 4]), "distinct classes from 0 to 3"),
        (ClassIncremental, dict(order="random", key=None), "random order needs a key"),
        (ClassIncremental, dict(left_over="merge"), "left_over must be one of"),
        (ClassIncremental, dict(normalise="l2"), "normalise must be one of"),
        (ClassIncremental, dict(edge_y=0), "column 0, but edge_x has 0"),
        (ClassIncremental, dict(edge_y=[0, 1]), "each of the 40 edges"),
        (ClassIncremental, dict(data=rated(), edge_y=0, split="public"), "edges have none"),
        (TimeIncremental, dict(data=rated(edge_x=np.ones((120, 1)) / 2), edge_y=0), "regression"),
        (TimeIncremental, dict(data=rated(), edge_y=0, times=0), "both column 0"),
        (TimeIncremental, dict(regression=True), "regression applies to edge_y"),
        (TimeIncremental, dict(times=[1, 2]), "one number for each vertex, 12 in all"),
        (TimeIncremental, dict(times=[np.nan] * 12), "times must be finite"),
        (TimeIncremental, dict(times=[1] * 12), "leaves task 0 empty"),
        (TimeIncremental, dict(tasks=[6, 99]), "leaves task 2 empty"),
        (TimeIncremental, dict(data=molecules(), times=0), "a key of the graphs' globals"),
        (DomainIncremental, dict(classes_per_task=1), "at least 2"),
        (DomainIncremental, dict(domains=0, order="random"), "apply without domains"),
        (ClassStream, dict(overlap=0), "overlap must be above 0"),
        (ClassStream, dict(pieces=10**9), "the limit is 100,000"),
    ],
)
def test_bad_data_and_settings(scenario, options, message):
    with pytest.raises(InputError, match=message):
        scenario(**dict(data=random_graph(), key=KEY) | options)


def test_a_graph_takes_one_class():
    with pytest.raises(InputError, match="one integer class"):
        labelled_graph(np.ones((2, 1)), [0], [1], [0, 1])
