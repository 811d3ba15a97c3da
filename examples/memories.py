"""Which memory forgets least?

Ten classes arrive two at a time, and old graphs are gone. Each memory may keep three feature
vectors of each class. Joint training, which sees all of the past, is the mark to reach.
"""

import jax
import numpy as np
from matplotlib import pyplot

import gcl_dyn as gcl

LEARNERS = {
    "joint training": {},
    "centres": dict(replay=gcl.Centres(per_class=3)),
    "propagated rows": dict(replay=gcl.Balanced(per_class=3)),
    "raw rows": dict(replay=gcl.Balanced(per_class=3, hops=0)),
    "no memory": dict(cost=gcl.Cost(memory="none")),
}


def main(vertices=1000, classes=10, seeds=5, learners=tuple(LEARNERS)):
    solver = gcl.Stackelberg("adam", 100, learning_rate=0.05)
    drawn = gcl.processes.DriftingSBM(vertices, classes=classes, key=jax.random.key(0)).graph(0.0)
    x, labels = drawn.nodes["x"], np.argmax(drawn.nodes["y"], 1)
    graph = gcl.graph(x, drawn.senders, drawn.receivers, labels, phi=drawn.edges["phi"])

    figure, ax = pyplot.subplots(figsize=(7.2, 3.6), layout="constrained")
    for index, name in enumerate(learners):
        matrices = []
        for key in jax.random.split(jax.random.key(1), seeds):
            tasks = gcl.processes.ClassIncremental(graph, key=key)
            model = gcl.models.SGC(tasks.features, tasks.outputs, hops=1, key=key)
            matrices.append(gcl.solve(tasks, model, solver=solver, **LEARNERS[name]).performance())
        curve = np.mean([gcl.metrics.learning_curve(matrix) for matrix in matrices], 0)
        forgetting = np.mean([gcl.metrics.average_forgetting(matrix) for matrix in matrices])
        look = gcl.plot.line(index, marked=True)
        ax.plot(np.arange(len(curve)) + 1, curve, label=f"{name}: {forgetting:.2f}", **look)
    ax.set(xlabel="after learning task", ylabel="test accuracy on the tasks so far")
    ax.locator_params("x", integer=True)
    ax.legend(title="average forgetting", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


if __name__ == "__main__":
    main().savefig("memories.png")
