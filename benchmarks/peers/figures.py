"""Bare Matplotlib."""

import io
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from ..harness import Work


def value(result, size):
    """The panels of L, the cost's parts and the scores, with titles, labels and legends."""
    parts = {name: result[name] for name in ("cost", "generalisation", "forgetting")}
    panels = dict(
        value=dict(value=result.value),
        cost=parts | dict(ridge=result.cost - result.generalisation - result.forgetting),
        accuracy=dict(test=result.test_score, train=result.train_score),
    )

    def run(layout):
        page = Figure(size, 150, layout=layout)
        for ax, (title, curves) in zip(page.subplots(3, sharex=True), panels.items(), strict=True):
            for name, series in curves.items():
                ax.plot(result.t.values, series.values, label=name)
            ax.set(title=title, ylabel=title)
            ax.grid()
            if len(curves) > 1:
                ax.legend(loc="upper right")
        ax.set_xlabel("task time")
        page.savefig(io.BytesIO(), format="png")
        return page

    def answer(page):
        drawn = ([line.get_ydata() for line in ax.lines] for ax in page.axes)
        return {f"panel {i}": np.sort(np.concatenate(lines)) for i, lines in enumerate(drawn)}

    return {f"layout {name}": Work(partial(run, name), answer) for name in ("none", "constrained")}
