import io

import numpy as np
import pytest
import xarray
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from PIL import Image

import gcl_dyn as gcl
from gcl_dyn import analysis, plot
from tests.analysis import linear

TRAP = r"$\nonsense{$"  # drawing fails if this is read as mathematics


@pytest.fixture(scope="module")
def solution():
    problem = linear.process(linear.snapshots()), linear.model(), linear.cost()
    return gcl.solve(*problem, save_at=[0.0, 1.0, 1.5, 2.0, 3.0], dense=True, **linear.TIGHT)


@pytest.fixture(scope="module")
def found(solution):
    return gcl.costates(solution)


def drawn(figure, *arguments, **options):
    ax = Figure().subplots()
    assert figure(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), dpi=30)
    assert not ax.axison or (ax.get_xlabel() and ax.get_ylabel())
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_regret_says_when_it_is_a_lower_bound():
    attributes = dict(policy="Game", exact=0, total=2.0, effort=0.0)
    study = xarray.Dataset(dict(accrued=("t", [0.0, 1.5, 2.0])), dict(t=[0, 1, 2]), attributes)
    ax = drawn(plot.regret, {TRAP: study.assign_attrs(exact=1), "": study})
    assert legend(ax)[1] == "Game: at least 2"
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), study.accrued)


def test_bands_span_the_paths():
    values = np.random.default_rng(0).normal(size=(9, 3))
    series = dict(value=(("member", "t"), values), successful=("member", np.ones(9, bool)))
    summary = analysis.bands(xarray.Dataset(series, dict(t=[0, 1, 2])), level=0.5)
    ax = drawn(plot.bands, {TRAP: summary})
    np.testing.assert_allclose(ax.lines[0].get_ydata(), values.mean(0))
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == summary.high.max()
    assert "50% of the paths" in legend(ax)


def test_convergence_marks_what_is_at_rounding_level():
    gap = "steps", [1e-1, 1e-3, 0.0], dict(order=2.0, floor=1e-12)
    attributes = dict(player="ascent", batch_size=4)
    ax = drawn(plot.convergence, xarray.Dataset(dict(gap=gap), dict(steps=[1, 10, 99]), attributes))
    assert legend(ax) == ["batches of 4: order 2.00"]
    assert ax.lines[1].get_xydata().tolist() == [[99, 1e-12]]


def test_work_precision_and_balance_draw_a_line_for_each_row():
    rows = np.array([[1.0, 2.0], [3.0, 4.0]])
    series = {k: (("solver", "tolerance"), rows**n) for k, n in dict(error=-1, steps=1).items()}
    series |= dict(seconds=series["steps"], order=("solver", [1.0, np.nan]))
    ax = drawn(plot.work_precision, xarray.Dataset(series, dict(solver=["a", TRAP])), "steps")
    assert ax.lines[1].get_xydata().tolist() == [[3, 1 / 3], [4, 1 / 4]]

    axes = "current", "strength"
    series = dict(generalisation=(axes, rows), forgetting=(axes, -rows))
    ax = drawn(plot.balance, xarray.Dataset(series, dict(current=[0, 1], strength=[0, 2])))
    assert ax.lines[1].get_xydata().tolist() == [[3, -3], [4, -4]]


def test_the_saddle_marks_the_min_of_the_max():
    line = np.linspace(-1, 1, 21)
    values = (line[None] - 0.3) ** 2 - (line[:, None] + 0.5) ** 2
    series = dict(objective=(("follower", "leader"), values))
    plane = xarray.Dataset(series, dict(leader=line, follower=line))
    ax = drawn(plot.saddle, plane)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.3, -0.5]])
    assert legend(ax)[-1] == "min of max"
    for part in (slice(-1, 0), slice(0.5, 1)):
        assert "beyond" in legend(drawn(plot.saddle, plane.sel(leader=part)))[-1]


def test_the_landscape_shows_the_path(solution):
    plane = analysis.landscape(solution, 1.5, points=3)
    np.testing.assert_allclose(drawn(plot.landscape, plane).lines[0].get_xydata(), plane.path)


def test_signs_of_costates_show_without_colour(solution, found):
    places = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    ax = drawn(plot.costates, solution, 1.1, "vertices", found=found, positions=places)
    down, _, up = (c for c in ax.collections if isinstance(c, PathCollection))
    np.testing.assert_array_equal(down.get_offsets(), places[found["costate_present"][1] < 0])
    np.testing.assert_array_equal(up.get_offsets(), places[found["costate_present"][1] > 0])

    ax = drawn(plot.costates, solution, 1.0, "edges", kind="jump", found=found, positions=places)
    (dashed,) = (c for c in ax.collections[:2] if c.get_linestyle()[0][1] is not None)
    middles = np.concatenate([path.vertices for path in dashed.get_paths()])[::3]
    edges, negative = solution.recipe.process.topology, found["local_jump_edges"][1] < 0
    expected = (places[np.asarray(edges.senders)] + places[np.asarray(edges.receivers)]) / 2
    assert negative.any() and sorted(middles.tolist()) == sorted(expected[negative].tolist())


def test_the_animation_moves_along_the_value(solution, found, tmp_path):
    axes = Figure().subplots(1, 2)
    plot.animation(solution, ax=axes, found=found, frames=3).save(
        tmp_path / "graph.gif", "pillow", dpi=30
    )
    with Image.open(tmp_path / "graph.gif") as image:
        assert image.n_frames == 3
    assert axes[1].lines[-1].get_xydata().tolist() == [[3, 0]]
    assert len(axes[0].collections) == 4  # each frame replaces the last


def test_bad_input_is_named(solution, found):
    with pytest.raises(gcl.InputError, match=r"analysis\.saddle"):
        plot.saddle(solution)
    with pytest.raises(gcl.InputError, match=r"shape \(4, 2\)"):
        plot.costates(solution, ax=Figure().subplots(), found=found, positions=np.zeros((3, 2)))
