"""When does a model degrade on timestamped edges, and why?

The model tells each person's team from their noisy features and the day's messages. The log is
made up, so the answer is known: on 7 March strangers join, who write to anyone, and from 13 March
everybody does. For a log of your own, run `python events.py PATH`, with any file or folder of
events or snapshots that `gcl_dyn.datasets.read` takes.
"""

import sys

import jax
import numpy as np
import pandas as pd
from matplotlib import pyplot

import gcl_dyn as gcl


def messages(people, teams=3, days=18):
    random, ids = np.random.default_rng(0), np.arange(people)
    strangers, log = ids >= people * 2 // 3, []
    for day in pd.date_range("2024-03-01", periods=days):
        here = ids if day.day >= 7 else ids[~strangers]
        source, anyone = random.choice(here, (2, 4 * len(here)))
        teammate = anyone - anyone % teams + source % teams
        loyal = ~strangers[source] & ~strangers[anyone] & (day.day < 13)
        target = np.where(loyal, teammate, anyone)
        log.append(pd.DataFrame(dict(source=source, target=target, time=day)))
    features = 1.5 * np.eye(teams)[ids % teams] * ~strangers[:, None]
    table = pd.DataFrame(features + random.normal(size=features.shape)).add_prefix("feature ")
    return gcl.datasets.read_table(pd.concat(log), table.assign(id=ids, label=ids % teams))


def main(path=None, people=300):
    process = messages(people) if path is None else gcl.datasets.read(path)
    split_key, model_key = jax.random.split(jax.random.key(0))
    if isinstance(process, gcl.processes.EventStream):  # snapshots are a process already
        process = gcl.processes.Events(process, "1d", weights="log", key=split_key)
    model = gcl.models.SGC(process.features, process.outputs, hops=1, key=model_key)
    cost = gcl.Cost(memory="exponential", timescale=3.0)
    solution = gcl.solve(
        process, model, cost, solver=gcl.Stackelberg("adam", 30, learning_rate=0.1)
    )

    figure, axes = pyplot.subplots(2, figsize=(7.2, 5.4), layout="constrained", sharex=True)
    split = "test" if "test" in solution.scores else "train"
    days = process.outline.clock.origin + process.breakpoints
    axes[0].stairs(solution.forecast(split), days, baseline=None, color="black", linewidth=1.6)
    axes[0].set_title("Each day's score, before learning from it", loc="left", fontsize="medium")
    axes[0].set_ylabel(f"{split} {solution.metric}")
    gcl.plot.shifts(solution, axes[1])
    return figure


if __name__ == "__main__":
    main(*sys.argv[1:2]).savefig("events.png")
