"""Does the game reach an equilibrium, and how fast? A certificate and two convergence studies.

python examples/equilibrium.py [--small] [--out equilibrium.png]
"""

import argparse
from dataclasses import replace

import jax
import matplotlib.pyplot as plt

import gcl_dyn as gcl
from gcl_dyn import analysis, plot

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--small", action="store_true", help="fewer steps")
parser.add_argument("--out", default="equilibrium.png")
arguments = parser.parse_args()
ascents = [2, 8] if arguments.small else [1, 2, 4, 8, 16, 32]
descents = [8, 32] if arguments.small else [16, 64, 256, 1024, 4096]
jax.config.update("jax_enable_x64", True)  # so that rounding does not hide the decay

drifting = gcl.processes.DriftingSBM(32, features=6, classes=3, degree=4, key=jax.random.key(0))
# Its one-hot labels become real targets, so the loss is squared and the game quadratic.
process = gcl.processes.Static(drifting.graph(0.0), 1.0)
model = gcl.models.SGC(6, 3, hops=1, key=jax.random.key(1))
cost = gcl.Cost(memory="integral", current=0.0, ridge=0.05)
default = gcl.Game(moves=["features"], radius=1.0, norm="euclidean")
converging = replace(default, ascent_steps=32, step_size=8.0, key=jax.random.key(2))
full, stochastic = (gcl.Stackelberg("sgd", 400, learning_rate=0.3, batch_size=b) for b in (None, 4))

trained = gcl.solve(process, model, cost, converging, full).model()
print("Before training:", analysis.certificate(process, model, cost, converging))
print("After training:", analysis.certificate(process, trained, cost, converging))

follower, leader = (process, trained, cost), (process, model, cost, converging)
ascent = {
    "default": analysis.ascent_convergence(*follower, default, steps=ascents),
    "converging": analysis.ascent_convergence(*follower, converging, steps=ascents),
    "batches of 4": analysis.ascent_convergence(*follower, converging, steps=ascents, batch_size=4),
}
descent = {
    "full batch": analysis.descent_convergence(*leader, full, steps=descents, repeats=1),
    "batches of 4": analysis.descent_convergence(*leader, stochastic, steps=descents),
}
for studies in (ascent, descent):
    for label, study in studies.items():
        for name, series in study.items():
            row = "  ".join(f"{n}: {v:.1e}" for n, v in series.to_series().items())
            print(f"{study.player}, {label}, {name} (order {series.order:.2f})\n  {row}")

figure, axes = plt.subplots(2, 2, figsize=(14, 8), layout="constrained")
plot.convergence(ascent, ax=axes[0, 0])
plot.saddle(analysis.saddle(*follower, converging), axes[0, 1])
plot.convergence(descent, "mean_squared_gradient", axes[1, 0])
plot.convergence(descent, "residual", axes[1, 1])
figure.savefig(arguments.out, dpi=150)
print(f"Wrote {arguments.out}")
