"""Does the discrete game converge to the flow?

The learner is a Diffrax term and the discrete game a Diffrax solver, so `diffeqsolve` runs both.
With SGD at a learning rate of one step's length, shorter steps should approach the flow.
"""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot

import gcl_dyn as gcl


def main(vertices=200, counts=(16, 32, 64, 128, 256, 512, 1024)):
    path_key, model_key = jax.random.split(jax.random.key(0))
    process = gcl.processes.DriftingSBM(vertices, 4.0, features=6, classes=3, key=path_key)
    model = gcl.models.SGC(process.features, process.outputs, hops=1, key=model_key)
    term = gcl.GCLTerm(process, model, gcl.Cost(ridge=0.02), gcl.Game(moves=["features"]))

    def end(solver, dt, **options):
        span = process.t0, process.t1
        states = diffrax.diffeqsolve(term, solver, *span, dt, term.initial_state(), **options).ys
        return states.spent[-1], states.weights[-1]

    value, weights = end(diffrax.Tsit5(), 0.1, stepsize_controller=term.controller(1e-6, 1e-8))
    errors = []
    for count in counts:
        dt = jnp.asarray(process.t1 / count)  # an array, so that all counts share a compilation
        spent, last = end(gcl.Stackelberg("sgd", descent_steps=1, learning_rate=dt), dt)
        errors.append([abs(spent / value - 1), jnp.linalg.norm(last - weights)])
    errors = np.array(errors) / [1, np.linalg.norm(weights)]

    figure, ax = pyplot.subplots(figsize=(7.2, 3.6), layout="constrained")
    for index, name in enumerate(("L(0)", "last weights")):
        order = -np.polyfit(np.log(counts), np.log(errors[:, index]), 1)[0]
        look = gcl.plot.line(index, marked=True)
        ax.loglog(counts, errors[:, index], label=f"{name}: order {order:.2f}", **look)
    ax.set(xlabel="steps of the discrete game", ylabel="relative distance from the flow")
    ax.legend(frameon=False)
    return figure


if __name__ == "__main__":
    main().savefig("plain_diffrax.png")
