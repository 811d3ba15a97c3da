"""The game against replay over many random settings, on class-incremental sets of graphs.

    python benchmarks/robustness.py FOLDER [FOLDER ...] [--settings 60] [--figure FILE]

Nothing is chosen here: the spread over settings is the result. The two learners share each
setting and its seed, and the settings go round ten seeds.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import gcl_dyn as gcl
from gcl_dyn import experiments

BASE = dict(
    process=dict(kind="class-incremental", split=[0.8, 0.1, 0.1], normalise="standard"),
    model=dict(hidden=[], head=dict(width=32, pool=["mean", "max"], activation="relu")),
    cost=dict(memory="integral", current=0.0),
    evaluation=dict(memory="none"),
    replay=dict(kind="class-balanced", per_class=10),
    solver=dict(kind="stackelberg", descent_steps=60, batch_size=16, anneal=True),
)
# Each is drawn uniformly in its logarithm.
SHARED = {"solver.learning_rate": (3e-3, 1e-1), "cost.ridge": (1e-4, 3e-2)}
SHARED["replay.strength"] = 0.5, 3.0
GAME = {f"policy.radius.{move}": (0.01, 0.3) for move in ("features", "edges")}
GAME |= {"policy.radius.weights": (0.003, 0.1), "policy.beta": (0.1, 3.0)}


def scores(folder, settings):
    """The final test accuracy, averaged over tasks, with axes (learner, setting)."""
    data, rng = gcl.datasets.read(folder), np.random.default_rng(0)
    classes = 1 + max(int(graph.globals["y"][0]) for graph in data)
    common = [f"process.path={folder}", f"process.classes_per_task={1 if classes == 2 else 2}"]

    def drawn(ranges):
        return [f"{key}={np.exp(rng.uniform(*np.log(ends)))}" for key, ends in ranges.items()]

    members = [], []
    for i in range(settings):
        shared = [*common, f"seed={i % 10}", *drawn(SHARED)]
        game = [*shared, "policy.kind=game", "policy.smoothing=1e-6", *drawn(GAME)]
        for each, changes in zip(members, (shared, game), strict=True):
            each.append(experiments.build(experiments.load(BASE, changes), data=data))
    solved = (gcl.analysis.solve_many(each, performance=["test"]) for each in members)
    return 100 * np.stack([result.average_performance.values for result in solved])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--settings", type=int, default=60)
    parser.add_argument("--figure", help="where to draw the two scores against each other")
    arguments = parser.parse_args()
    page = Figure((3.3 * len(arguments.folders), 3.4), layout="constrained")
    axes = np.ravel(page.subplots(1, len(arguments.folders)))
    print("| Data | Replay | Game | Gain | Game wins, ties, loses |\n|---|---|---|---|---|")
    for folder, ax in zip(arguments.folders, axes, strict=True):
        replay, game = both = scores(folder, arguments.settings)
        gain, cells = game - replay, [f"{s.mean():.1f} (s.d. {s.std(ddof=1):.1f})" for s in both]
        # Settings that share a seed share their test graphs, so the interval is over seeds.
        half = gcl.metrics.interval([gain[seed::10].mean() for seed in range(min(len(gain), 10))])
        counts = ", ".join(str((np.sign(gain.round(3)) == sign).sum()) for sign in (1, 0, -1))
        cells += [f"{gain.mean():+.1f} ± {half:.1f}", counts]
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)
        ax.axline((both.mean(),) * 2, slope=1, color="0.7", linewidth=1)
        ax.plot(replay, game, "o", color="#0072B2", markersize=4, alpha=0.6)
        ax.set(xlabel="replay, test accuracy (%)", ylabel="game, test accuracy (%)")
        ax.set_title(folder.name, loc="left", parse_math=False)
    if arguments.figure:
        page.savefig(arguments.figure, dpi=130)


if __name__ == "__main__":
    main()
