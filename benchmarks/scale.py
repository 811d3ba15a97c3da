"""Peak memory on large graphs, and how the time grows with the length of a stream.

    python benchmarks/scale.py [arxiv] [physics] [stream] --physics PATH

Each memory figure is the peak resident size of a process of its own.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import jax
import numpy as np
from solvers import timed

import gcl_dyn as gcl

KEY = jax.random.key(0)


def alone(function, *arguments):
    """The function's result, and the peak memory in GB, in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result, unit = function(*arguments), 1 if sys.platform == "darwin" else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def citations(vertices=170_000, edges=1_200_000, features=128, classes=40):
    """A random graph with hubs, whose neighbours mostly share a class. Edges go both ways."""
    rng = np.random.default_rng(0)
    y, citing = np.arange(vertices) % classes, rng.integers(0, vertices, edges)
    cited = (vertices * rng.random(edges) ** 3).astype(int) // classes * classes
    cited += np.where(rng.random(edges) < 0.65, y[citing], rng.integers(0, classes, edges))
    x = rng.standard_normal((vertices, features), np.float32)
    x += 0.15 * rng.standard_normal((classes, features), np.float32)[y]
    ends, train = np.stack([citing, cited]), rng.random(vertices) < 0.54
    return gcl.processes.Snapshots(
        [0], x, y, ends.ravel(), ends[::-1].ravel(), train=train, test=~train
    )


def game_epoch(sampled, size=1024):
    """One epoch: as many minibatches as cover the training vertices, or one full batch."""
    process = citations()
    model = gcl.models.GCN(process.features, [128], process.outputs, activation="relu", key=KEY)
    steps = int(process.training_vertices().sum()) // size if sampled else 1
    sampling = dict(batch_size=size, fanout=[10, 5]) if sampled else {}
    solver = gcl.Stackelberg("adam", steps, **sampling)
    solution, first, seconds = timed(
        lambda: gcl.solve(process, model, gcl.Cost(memory="none"), gcl.Game(), solver), 1
    )
    accuracy = float(solution.scores["test"][-1])
    return f"{steps} steps in {seconds:.1f} s (first call {first:.1f} s), accuracy {accuracy:.2f}"


def preset(path):
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        experiment = gcl.experiments.load("class-incremental", [f"process.path={path}"])
        summary = gcl.experiments.run(experiment, folder)[0]
    score = summary["average_performance"]["mean"]
    return f"{time.perf_counter() - start:.0f} s, average performance {score:.3f}"


def stream(tasks):
    """The game with a bounded memory, judged without a look back, on tasks that recur."""
    five = gcl.processes.Abrupt(gcl.processes.DriftingSBM(100, key=KEY), [2, 4, 6, 8])
    process = gcl.processes.Recurring(five, tasks // 5)
    model = gcl.models.GCN(process.features, [256], process.outputs, key=KEY)
    options = dict(replay=gcl.Reservoir(10), evaluation=gcl.Cost(memory="none"), save_at=11)
    options |= dict(policy=gcl.Game(), solver=gcl.Stackelberg("adam", 2), steps=1)
    assert process.pieces == tasks
    return timed(lambda: gcl.solve(process, model, **options), 2)[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["arxiv", "physics", "stream"])
    parser.add_argument("--physics", help="the Coauthor Physics file, or its folder")
    arguments = parser.parse_args()
    if "arxiv" in arguments.parts:
        for name, sampled in (("sampled neighbours", True), ("full batch", False)):
            report, peak = alone(game_epoch, sampled)
            print(f"Game epoch at ogbn-arxiv's size, {name}: {peak:.2f} GB; {report}", flush=True)
    if "physics" in arguments.parts and arguments.physics:
        report, peak = alone(preset, arguments.physics)
        print(f"class-incremental on Coauthor Physics: {peak:.2f} GB; {report}", flush=True)
    if "stream" in arguments.parts:
        found = {tasks: alone(stream, tasks) for tasks in (100, 1000, 10_000)}
        for tasks, (seconds, peak) in found.items():
            ratio = seconds / found[100][0]
            print(f"{tasks:,} tasks: {seconds:.2f} s, {ratio:.1f} times 100 tasks; {peak:.2f} GB")


if __name__ == "__main__":
    main()
