"""Which scores a sequence of tasks is reported by."""

from collections.abc import Collection
from typing import Any

from ..dynamics import MOST_TASKS, Solution

HELD_OUT = "validation", "test"


def task_scores(
    solution: Solution, splits: Collection[str] = HELD_OUT
) -> dict[str, tuple[tuple[str, ...], Any]]:
    """Variables for a data set, each with the names of its axes; none unless the path holds.

    Each held-out split gets its `performance` matrix, or only the last row, `final_performance`,
    where the matrix would be too dear. The plain names are for test data. Without held-out data
    the only fair score is the `forecast`.
    """
    process, whole = solution.recipe.process, solution.course.whole  # else weights were dropped
    if not process.outline.hold or not splits:
        return {}
    if not process.outline.splits:
        forecasts = solution.forecasts and whole
        return dict(forecast=(("task",), solution.forecast())) if forecasts else {}
    splits = [split for split in splits if split in process.outline.splits]
    # With disjoint tasks a whole row of the matrix takes only one pass.
    if process.pieces > MOST_TASKS and not (process.outline.disjoint and whole):
        kind, axes = "final_performance", ("task",)
    elif "test" in splits:
        return solution.performances()
    else:
        kind, axes = "performance", ("after_task", "task")
    return {
        f"{split}_{kind}".removeprefix("test_"): (axes, getattr(solution, kind)(split))
        for split in splits
    }
