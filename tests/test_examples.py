"""Each example at a small size. What its figure shows must be what the gallery says."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent


def drawn(name, **size):
    """For each panel, its named lines by label."""
    figure = runpy.run_path(ROOT / "examples" / f"{name}.py")["main"](**size)
    pyplot.close(figure)
    assert all(ax.get_ylabel() for ax in figure.axes) and figure.axes[-1].get_xlabel()
    panels = [
        {line.get_label().split(":")[0]: line.get_xydata() for line in ax.lines}
        for ax in figure.axes
    ]
    assert all(np.isfinite(points).all() for panel in panels for points in panel.values())
    return [{label: points[:, 1] for label, points in panel.items()} for panel in panels]


def test_the_gallery_shows_each_example_under_its_question_and_each_has_a_test():
    gallery = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"^## (.+)\n\n!\[.+\]\(gallery/(\w+)\.png\)", gallery, re.MULTILINE))
    scripts = ROOT.glob("examples/*.py")
    assert shown == {re.match('"""(.+)', s.read_text(encoding="utf-8"))[1]: s.stem for s in scripts}
    for name in shown.values():
        assert (ROOT / "docs" / "gallery" / f"{name}.png").is_file() and f"test_{name}" in globals()


def test_terms():
    (lines,) = drawn("terms", vertices=24, horizon=2.0)
    assert {"features", "edges", "vertices", "targets"} < set(lines) and lines["weights"][-1] < 0


def test_regret():
    (lines,) = drawn("regret", vertices=24, horizon=2.0)
    assert lines["rate 0.25"][-1] > lines["rate 1"][-1] > lines["rate 4"][-1] > 0


def test_plain_diffrax():
    (lines,) = drawn("plain_diffrax", vertices=24, counts=(64, 128))
    assert [coarse / fine for coarse, fine in lines.values()] == pytest.approx([2, 2], rel=0.1)


def test_ensemble():
    values, difference = drawn("ensemble", paths=4, vertices=16)
    assert difference["mean"][0] > 0
    np.testing.assert_allclose(values["with edge drift"] - values["without"], difference["mean"])


def test_events():
    daily = {part: np.diff(total) for part, total in drawn("events", people=90)[1].items()}
    assert daily["edges"].argmax() + 1 == 13 and daily["vertices"].argmax() + 1 == 7


def test_memories():
    learners = "propagated rows", "no memory"
    (lines,) = drawn("memories", vertices=120, classes=4, seeds=1, learners=learners)
    assert lines["propagated rows"][-1] > lines["no memory"][-1]


def test_equilibrium():
    ascent, descent = drawn("equilibrium", ascents=(1, 8), descents=(16, 64), batch_sizes=[None])
    assert ascent["full batch"][-1] < 1e-3 < ascent["default"][-1]
    assert descent["full batch"][0] / descent["full batch"][1] == pytest.approx(4, rel=0.1)


def test_tune():
    settings, values = drawn("tune", vertices=12, steps=3, unseen=2)
    assert settings["rate"][-1] > settings["rate"][0] and values["after"][0] < values["before"][0]
