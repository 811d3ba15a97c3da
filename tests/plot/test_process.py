import io

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from gcl_dyn import InputError, plot, processes
from tests.processes.helpers import random_graph

FIGURES = [plot.drift, plot.densification, plot.degrees, plot.homophily, plot.time_curve]


@pytest.fixture(scope="module")
def growing():
    graphs = [random_graph(vertices, vertices**2 // 10) for vertices in (10, 20, 40)]
    return processes.Snapshots.from_graphs(graphs, 1e6 + np.arange(3))


def drawn(figure, source):
    ax = Figure().subplots()
    assert figure(source, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


def settings():
    return {name: matplotlib.rcParams[name] for name in matplotlib.rcParams if name != "backend"}


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


@pytest.mark.parametrize("figure", FIGURES)
def test_a_figure_has_labels_and_distinct_lines_and_leaves_the_style_alone(figure, growing):
    before = settings()
    ax = drawn(figure, growing)
    assert ax.get_xlabel() and ax.get_ylabel() and settings() == before
    named = [line.get_linestyle() for line in ax.lines if not line.get_label().startswith("_")]
    assert len(set(named)) == len(named)
    with pytest.raises(InputError, match="must be a process"):
        figure(random_graph())


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.filterwarnings("error")
def test_one_graph_without_edges_draws_and_a_unit_stays_text(figure):
    clock = processes.Clock(unit=r"$\nonsense$")
    assert drawn(figure, processes.Snapshots([0], [[1.0]], [[1.0]], [], [], clock=clock)).has_data()


def test_the_lines_are_the_measurements_in_the_time_of_the_data(growing):
    found, t = processes.describe(growing), 1e6 + np.arange(3)
    np.testing.assert_allclose(lines(drawn(plot.degrees, found))["mean"].T, [t, [2, 4, 8]])
    np.testing.assert_allclose(drawn(plot.homophily, found).lines[0].get_ydata(), found.homophily)
    fit = lines(drawn(plot.densification, found))["exponent 2.00"]
    np.testing.assert_allclose(fit, [[10, 10], [40, 160]])
    # 30 vertices arrive over 3 units of time, and there are 70 / 3 on average.
    np.testing.assert_allclose(lines(drawn(plot.drift, growing))["vertices: 0.43"][-1, 1], 9 / 7)
    curve = processes.time_curve(growing)
    np.testing.assert_allclose(drawn(plot.time_curve, curve).lines[0].get_xydata(), curve.points)
