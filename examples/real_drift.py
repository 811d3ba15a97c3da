"""Why does the loss change on real graphs? From raw files to its attribution over time.

    python examples/real_drift.py FOLDER [--out real_drift.png]

FOLDER holds `sociopatterns_workplace2015/` (Génois and Barrat 2018) and `england_covid/`
(Panagopoulos, Nikolentzos and Vazirgiannis 2021). What is missing is downloaded.

Both tasks forecast the next day. The features are logarithms of counts so far, so no scaling is
fitted, and each day is met with the weights learned on the days before it.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gcl_dyn as gcl
from gcl_dyn import plot

PARTS = ("features", "edges", "vertices", "targets", "weights")
GRAPH = dict(features="features", edges="edges", vertices="arrivals")


def processes(folder, key):
    contacts = gcl.datasets.load("sociopatterns_workplace2015", folder)
    office = gcl.processes.Events(contacts, "1d", target="activity", weights="log", key=key)
    yield "Workplace: each person's contacts tomorrow", office
    # All regions are there from the start, so nothing is due to arrivals.
    yield (
        "England: each region's COVID-19 cases tomorrow",
        gcl.datasets.load("england_covid", folder),
    )


def learn(process, key):
    model = gcl.models.GCN(process.features, [16], process.outputs, key=key)
    cost = gcl.Cost(memory="exponential", timescale=3.0)
    return gcl.solve(process, model, cost, solver=gcl.Stackelberg("adam", descent_steps=100))


def draw_days(ax, t, shifts):
    """The graph's own part in each day's change. Under Stackelberg, t shows the moment before."""
    for i, (part, name) in enumerate(GRAPH.items()):
        daily = np.diff(shifts[f"shifted_{part}"])
        ax.bar(t[:-1] + (i - 1) * 0.28, daily, 0.28, label=name, color=f"C{i}")
    ax.axhline(0, color="black", linewidth=0.5)
    ax.set(title="The graph's part, day by day", xlabel="day", ylabel="change in loss")
    ax.legend(frameon=False)


def main():
    parser = argparse.ArgumentParser(description="Attribute changes in loss on real graphs.")
    parser.add_argument("folder", help="where the data sets are, or go")
    parser.add_argument("--out", default="real_drift.png")
    arguments = parser.parse_args()

    split_key, model_key = jax.random.split(jax.random.key(0))
    figure, axes = plt.subplots(2, 2, figsize=(13, 8), layout="constrained")
    for row, (title, process) in zip(axes, processes(arguments.folder, split_key), strict=True):
        solution = learn(process, model_key)
        shifts = gcl.shifts(solution)
        totals = pd.Series({part: shifts[f"shifted_{part}"][-1] for part in PARTS})
        print(f"{title}\nloss {solution.loss[0]:.3f} -> {solution.loss[-1]:.3f}, due to")
        print(totals.to_string(float_format="{:.3f}".format), end="\n\n")
        plot.shifts(solution, ax=row[0]).set_title(title)
        draw_days(row[1], solution.t, shifts)
    figure.savefig(arguments.out, dpi=150)
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    try:
        main()
    except gcl.InputError as error:
        raise SystemExit(error) from None
