"""The figures of a solution, drawn from small results whose numbers are known."""

import io

import matplotlib
import numpy as np
import pytest
import xarray
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import gcl_dyn as gcl
from gcl_dyn import InputError, plot
from gcl_dyn.dynamics import PARTS
from tests.experiments.helpers import REFERENCE

T = np.linspace(0, 3, 31)
NAMES = ["value", "terms", "cumulated", "shifts", "policies", "performance", "learning"]


def result(scale=1.0, **attributes):
    """The features' term is t, the weights' is -1, and the edges jump by 2 at t = 1."""
    series = {f"{kind}_{part}": 0 * T for kind in ("term", "jump", "shifted") for part in PARTS}
    series |= dict(term_features=T, term_weights=0 * T - 1, jump_edges=2.0 * (T == 1))
    series |= dict(
        value=3 - T, cost=0 * T + 1, value_rate=-T, shifted_edges=T, shifted_weights=-2 * T
    )
    series |= dict(generalisation=0 * T + 0.6, forgetting=0 * T + 0.3, test_score=T / 3)
    variables = {name: ("t", scale * values) for name, values in series.items()}
    variables["performance"] = ("after_task", "task"), np.arange(9).reshape(3, 3) / 9
    variables["compared_value"] = ("compared", "compared_t"), [[2.0, 0.0]]
    coordinates = dict(t=T, compared=["Optimal"], compared_t=[0.0, 3.0])
    attributes = dict(policy="Game", metric="accuracy", time_unit="task time") | attributes
    data = xarray.Dataset(variables, coordinates, attributes)
    return data.assign(breakpoints=("breakpoint", np.arange(4.0)))


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


def axes():
    return Figure().subplots()


@pytest.mark.parametrize("name", NAMES)
def test_a_figure_is_labelled_whole_and_changes_no_style(name):
    before = matplotlib.rcParams.copy()
    figure = plot.figure(result(), name)
    FigureCanvasAgg(figure).draw()
    drawn, page = figure.get_tightbbox(), figure.bbox_inches
    assert page.contains(*drawn.min) and page.contains(*drawn.max)
    assert all(ax.get_ylabel() for ax in figure.axes) and any(ax.get_xlabel() for ax in figure.axes)
    assert dict(dict.items(matplotlib.rcParams)) == dict(dict.items(before))


@pytest.mark.parametrize("scale", [1e-7, 1e-4, 3e4])
def test_the_main_figure_makes_room_for_long_numbers_and_names(scale):
    figure = plot.figure(result(scale, policy="A policy of our own (Stackelberg)"))
    FigureCanvasAgg(figure).draw()
    boxes = [ax.get_tightbbox() for ax in figure.axes]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(box.count_overlaps(boxes[:i]) for i, box in enumerate(boxes))
    for ax in figure.axes:
        numbers = [label.get_window_extent() for label in ax.get_yticklabels()]
        assert not ax.yaxis.label.get_window_extent().count_overlaps(numbers)


def test_a_png_is_the_figure():
    saved = io.BytesIO()
    plot.figure(result(), "terms").savefig(saved)
    images = [Image.open(file) for file in (saved, io.BytesIO(plot.png(result(), "terms")))]
    assert images[0].convert("RGB").tobytes() == images[1].tobytes()


def test_many_tasks_are_one_line_with_gaps():
    scores = np.arange(81.0).reshape(9, 9)
    data = result().drop_vars("performance").assign(performance=(("after_task", "task"), scores))
    points = lines(plot.learning(data, axes()))["single tasks"].get_xydata()
    np.testing.assert_array_equal(points[:11, 1], [*scores[:, 0], np.nan, scores[1, 1]])


def test_a_comparison_shows_students_intervals():
    curve = np.random.default_rng(0).random((2, 4, 3))
    variables = dict(curve=(("learner", "seed", "task"), curve))
    variables |= dict.fromkeys(("gain", "mean_score"), (("learner", "seed"), curve[..., -1]))
    about = dict(score="mean_score", metric="accuracy")
    data = xarray.Dataset(variables, dict(learner=["ours", "theirs"]), about)
    assert plot.available(data) == ["comparison"]
    ranking, curves = plot.figure(data, "comparison").axes
    half = 3.182446 * curve.std(1, ddof=1) / 2
    bars = np.array(ranking.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(np.diff(bars)[:, 0], 2 * half[:, -1], rtol=1e-6)
    band = curves.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((curve[0].mean(0) + half[0]).max())


@pytest.mark.parametrize("name", NAMES)
def test_given_axes_are_used_and_returned(name):
    ax, open_figures = axes(), pyplot.get_fignums()
    assert getattr(plot, name)(result(), ax) is ax and ax.has_data()
    assert pyplot.get_fignums() == open_figures


def test_the_main_figure_has_a_panel_for_terms_only_with_terms():
    for data, count in ((result(), 4), (result().drop_vars("value_rate"), 3)):
        panels = plot.value(data)
        pyplot.close(panels[0].figure)
        assert len(panels) == count and panels[-1].get_xlabel() and not panels[0].get_xlabel()
    np.testing.assert_allclose(lines(panels[1])["ridge"].get_ydata(), 0.1)
    np.testing.assert_allclose(
        lines(panels[2])["test, tasks so far"].get_ydata(), [0, 3.5 / 9, 7 / 9]
    )


@pytest.mark.parametrize(
    ("policy", "title"),
    [
        ("Game", "Value of Game"),
        ("Optimal", "Optimal value: L*"),
        ("Optimal (upper bound)", "Optimal value: upper bound on L*"),
    ],
)
def test_the_title_says_whose_value_it_is(policy, title):
    data = result(policy=policy).drop_vars("compared_value")
    assert plot.value(data, axes()).get_title("left") == title


def test_a_held_score_is_drawn_in_steps_from_just_after_the_start():
    line = lines(plot.value(result(hold=1, side="left"), Figure().subplots(3))[2])["test"]
    assert line.get_drawstyle() == "steps-pre"
    np.testing.assert_allclose(line.get_xydata().T, [T, [T[1] / 3, *T[1:] / 3]])


def test_terms_stack_by_sign_on_the_running_cost():
    ax = plot.terms(result(), axes())
    heights = np.concatenate([area.get_paths()[0].vertices[:, 1] for area in ax.collections])
    assert (heights.min(), heights.max()) == pytest.approx((-1, 1 + 3))
    np.testing.assert_allclose(lines(ax)["sum: −∂L/∂t"].get_ydata(), T)


def test_cumulated_terms_integrate_and_jump():
    ax = plot.cumulated(result(), axes())
    drawn = lines(ax)
    assert drawn["weights"].get_ydata()[-1] == pytest.approx(-3)
    assert drawn["features"].get_ydata()[-1] == pytest.approx(4.5, abs=0.02)
    t, edges = drawn["edges"].get_data()
    assert edges[t == 1].tolist() == [0, 2] and "vertices" not in drawn
    assert "remainder left out" in ax.get_title("left")
    ax = plot.cumulated(result().assign(remainder=("t", 0.5 * (T == 1))), axes())
    assert lines(ax)["remainder"].get_ydata()[-1] == 0.5 and "left out" not in ax.get_title("left")


def test_seeds_give_a_mean_and_a_band():
    members = [result(scale).drop_vars(["breakpoints", "compared_value"]) for scale in (1, 2, 3)]
    data = xarray.concat(members, "seed", data_vars="all").assign(breakpoints=result().breakpoints)
    ax = plot.value(data, Figure().subplots(4))[0]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 2 * (3 - T))
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(6 + 3)
    assert "3 seeds" in ax.get_title("left")


def test_performance_hides_tasks_not_yet_learned():
    shown = plot.performance(result(), axes()).images[0].get_array()
    assert (shown.mask == ~np.tri(3, dtype=bool)).all() and shown[2, 1] == 7 / 9


def test_dated_data_show_dates():
    data = result(date="2024-02-27T00:00:00", seconds_per_unit=86400.0, time_origin=19780.0)
    data = data.assign_coords(t=T + 19780).drop_vars("compared_value")
    ax = plot.value(data, axes())
    labels = {label.get_position()[0]: label.get_text() for label in ax.get_xticklabels()}
    assert "29" in labels[19782] and "Mar" in labels[19783]


def test_a_users_text_is_not_mathematics():
    text = r"$\nonsense{ and 5$"
    data = result(policy=text, metric=text, time_unit=text)
    for name in NAMES:
        FigureCanvasAgg(plot.figure(data, name)).draw()
    FigureCanvasAgg(plot.policies({text: data}, axes()).figure).draw()


def test_a_missing_series_says_how_to_get_it():
    bare = result().drop_vars(["value_rate", "shifted_weights"])
    assert plot.available(bare) == ["value", "policies", "performance", "learning"]
    with pytest.raises(InputError, match="terms=True"):
        plot.terms(bare, axes())
    with pytest.raises(InputError, match=r"output\.shifts"):
        plot.shifts(bare, axes())


def test_a_solution_is_drawn_like_its_dataset():
    process = gcl.processes.Snapshots.load(REFERENCE / "descent-hold" / "graph.npz")
    model = gcl.models.SGC(process.features, process.outputs, 1, init="zeros")
    solution = gcl.solve(process, model, solver=gcl.Stackelberg(descent_steps=5))
    np.testing.assert_array_equal(plot.value(solution, axes()).lines[0].get_ydata(), solution.value)
    total = lines(plot.shifts(solution, axes()))["total"].get_ydata()
    np.testing.assert_allclose(total, solution.loss - solution.loss[0], atol=1e-3)
