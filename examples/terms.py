"""Which part of the drift costs what?

A block model drifts in four ways at once. The terms of the GCL ODE tell what each of them, and the
learning itself, adds to the cost to go.
"""

import jax
from matplotlib import pyplot

import gcl_dyn as gcl


def main(vertices=200, horizon=10.0):
    path_key, model_key = jax.random.split(jax.random.key(0))
    process = gcl.processes.DriftingSBM(vertices, horizon, features=6, classes=3, key=path_key)
    model = gcl.models.SGC(process.features, process.outputs, hops=1, key=model_key)
    cost = gcl.Cost("squared", ridge=0.02)

    # Start from weights that fit the first graph, or learning it would dwarf all the drift.
    trained = gcl.solve(process, model, cost, gcl.Optimal()).model(0.0)
    solution = gcl.solve(process, trained, cost, terms=True)
    print(solution)

    figure, ax = pyplot.subplots(figsize=(7.2, 3.6), layout="constrained")
    gcl.plot.cumulated(solution, ax)
    return figure


if __name__ == "__main__":
    main().savefig("terms.png")
