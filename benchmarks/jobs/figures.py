"""Figures, from the data to the bytes of a PNG file."""

import io

import jax
import numpy as np
from matplotlib.figure import Figure

import gcl_dyn as gcl
from gcl_dyn import experiments, plot

from ..harness import Work
from .flows import drifting
from .learning import write


def prepare(folder, data, settings, **shape):
    experiments.run(
        experiments.load(write(folder, data, settings, **shape)["file"]), folder / "out"
    )
    return {}


def saved(folder, **_):
    """Every figure that a saved result allows, as `gcl-dyn plot` draws them."""
    result = experiments.open_result(folder / "out").load()
    names = plot.available(result)

    def answer(_):
        panels = enumerate(plot.figure(result).axes)
        return {
            f"panel {i}": np.sort(np.concatenate([line.get_ydata() for line in ax.lines]))
            for i, ax in panels
        }

    return Work(
        lambda: [plot.png(result, name) for name in names],
        answer,
        given=lambda: dict(result=result, size=plot.figure(result).get_size_inches()),
        command=["plot", folder / "out"],
        note=lambda _: ", ".join(names),
    )


def _drawn(draw):
    def run():
        page, buffer = Figure(dpi=150, layout="constrained"), io.BytesIO()
        draw(ax=page.subplots())
        page.savefig(buffer, format="png")
        return dict(size=buffer.tell())

    return Work(run)


def of_process(folder, data, name, vertices):
    """The time includes measuring the process."""
    process = gcl.processes.PreferentialAttachment(vertices, key=jax.random.key(0))
    return _drawn(lambda ax: getattr(plot, name)(process, ax=ax))


def costates(folder, data, vertices):
    """The time includes the backward pass and the layout."""
    solution = gcl.solve(**drifting(vertices), save_at=11, dense=True)
    return _drawn(lambda ax: plot.costates(solution, ax=ax))
