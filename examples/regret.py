"""How far is a policy from the best one possible?

Gradient descent follows a drifting block model at three rates. The model is linear and the loss
squared, so the optimal value L* is exact, and so is the regret.
"""

import jax
from matplotlib import pyplot

import gcl_dyn as gcl


def main(vertices=200, horizon=10.0):
    path_key, model_key = jax.random.split(jax.random.key(0))
    process = gcl.processes.DriftingSBM(vertices, horizon, features=6, classes=3, key=path_key)
    model = gcl.models.SGC(process.features, process.outputs, hops=1, key=model_key)
    cost = gcl.Cost("squared", ridge=0.02)

    optimal = gcl.solve(process, model, cost, gcl.Optimal())
    print(optimal)
    regrets = {}
    for rate in (0.25, 1.0, 4.0):  # a new rate compiles nothing
        solution = gcl.solve(process, model, cost, gcl.Descent(rate), dense=True)
        regrets[f"rate {rate:g}"] = gcl.analysis.regret(solution, optimal)

    figure, ax = pyplot.subplots(figsize=(7.2, 3.6), layout="constrained")
    gcl.plot.regret(regrets, ax)
    return figure


if __name__ == "__main__":
    main().savefig("regret.png")
