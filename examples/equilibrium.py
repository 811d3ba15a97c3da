"""How fast does each player reach the game's equilibrium?

The game is quadratic: a linear model, a squared loss and a move of the features. A certificate
says whether training found the equilibrium, and a study of each player how its error falls.
"""

from dataclasses import replace

import jax
from matplotlib import pyplot

import gcl_dyn as gcl
from gcl_dyn import analysis


def main(ascents=(1, 2, 4, 8, 16), descents=(16, 64, 256, 1024, 4096), batch_sizes=(None, 4)):
    drifting = gcl.processes.DriftingSBM(32, features=6, classes=3, degree=4, key=jax.random.key(0))
    # Its one-hot labels become real targets, so the loss is squared.
    process = gcl.processes.Static(drifting.graph(0.0), 1.0)
    model = gcl.models.SGC(6, 3, hops=1, key=jax.random.key(1))
    cost = gcl.Cost(memory="integral", current=0.0, ridge=0.05)
    default = gcl.Game(moves=["features"], radius=1.0, norm="euclidean")
    game = replace(default, ascent_steps=32, step_size=8.0, key=jax.random.key(2))
    solver = gcl.Stackelberg("sgd", 400, learning_rate=0.3)

    trained = gcl.solve(process, model, cost, game, solver).model()
    print(analysis.certificate(process, trained, cost, game))

    follower, leader = (process, trained, cost), (process, model, cost, game)
    ascent, descent = {}, {}
    for size in batch_sizes:
        name, repeats = (f"batches of {size}", 8) if size else ("full batch", 1)
        ascent[name] = analysis.ascent_convergence(*follower, game, steps=ascents, batch_size=size)
        batched = replace(solver, batch_size=size)
        descent[name] = analysis.descent_convergence(
            *leader, batched, steps=descents, repeats=repeats
        )
    ascent["default"] = analysis.ascent_convergence(*follower, default, steps=ascents)
    for name, study in (*ascent.items(), *descent.items()):
        print(f"\n{study.player}, {name}\n{study.to_pandas().to_string(float_format='%.2g')}")

    figure, axes = pyplot.subplots(2, figsize=(7.2, 5.4), layout="constrained")
    gcl.plot.convergence(ascent, ax=axes[0])
    gcl.plot.convergence(descent, ax=axes[1])
    return figure


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)  # so that rounding does not hide the decay
    main().savefig("equilibrium.png")
