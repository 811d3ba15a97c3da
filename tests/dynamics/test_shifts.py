import numpy as np
import pytest

import gcl_dyn as gcl
from gcl_dyn.processes import Snapshots
from tests import dense

PARTS = "features", "edges", "vertices", "targets", "weights"
TIGHT = dict(rtol=1e-8, atol=1e-10)


def growing_classes():
    arrays = dense.random_graphs(0, 4, outputs=3, classes=True)
    arrays["y"][0] %= 2
    arrays["y"][2] = -1
    return Snapshots(np.arange(4), **arrays), dense.small_gcn(outputs=3)


@pytest.mark.parametrize(
    ("problem", "solver"),
    [
        (growing_classes, None),
        (growing_classes, gcl.Stackelberg("adam", 10)),
        (lambda: (dense.drifting(times=(0, 1, 2)), dense.small_gcn()), gcl.Stackelberg("adam", 10)),
    ],
)
def test_the_parts_sum_to_the_change_in_loss(problem, solver):
    solution = gcl.solve(*problem(), solver=solver, save_at=9, **TIGHT)
    shifts = gcl.shifts(solution)
    total = sum(shifts[f"shifted_{part}"] for part in PARTS)
    np.testing.assert_allclose(total, solution.loss - solution.loss[0], atol=1e-6)
    assert all(np.abs(shifts[f"shifted_{part}"]).max() > 1e-4 for part in PARTS)


def test_each_rate_equals_a_finite_difference():
    arrays, t, h = dense.random_graphs(0), 0.7, 1e-4
    process = Snapshots([0, 2], **arrays, interpolation="linear")
    solution = gcl.solve(process, dense.small_gcn(), save_at=[t - h, t, t + h], **TIGHT)
    shifts, names = (
        gcl.shifts(solution),
        dict(zip(PARTS, ("x", "phi", "present", "y", "w"), strict=True)),
    )

    def loss(moved, side):
        times = {name: t + side * h * (name == moved) for name in ("x", "phi", "present", "y")}
        graph = {
            name: (1 - s / 2) * arrays[name][0] + s / 2 * arrays[name][1]
            for name, s in times.items()
        }
        w, ends = (
            solution.weights[1 + side * (moved == "w")],
            (arrays["senders"], arrays["receivers"]),
        )
        return dense.task_loss(dense.gcn([3, 4, 2])(w, graph, ends), graph)

    for part, name in names.items():
        assert shifts[f"shift_{part}"][1] == dense.near(
            (loss(name, 1) - loss(name, -1)) / (2 * h), rel=1e-5
        )
