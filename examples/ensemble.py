"""What does edge drift cost, on average? The expected value over paired sample paths.

python examples/ensemble.py [--small] [--out ensemble.png]
"""

import argparse

import jax
import matplotlib.pyplot as plt

import gcl_dyn as gcl
from gcl_dyn import analysis, plot

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--small", action="store_true", help="a few tiny paths")
parser.add_argument("--out", default="ensemble.png")
arguments = parser.parse_args()
paths, vertices = (8, 16) if arguments.small else (256, 48)

keys = jax.random.split(jax.random.key(0), paths)
model = gcl.models.GCN(8, [8], 3, key=jax.random.key(1))
members = {}
for name, rate in {"with edge drift": 0.5, "without": 0.0}.items():
    # The same keys give the same graphs at t = 0, and the same drift of every other kind.
    settings = dict(features=8, classes=3, edge_drift=rate)
    processes = [gcl.processes.DriftingSBM(vertices, 5.0, key=key, **settings) for key in keys]
    members[name] = analysis.ensemble(processes, model, save_at=26)

values = {name: analysis.bands(found) for name, found in members.items()}
difference = analysis.bands(analysis.paired(*members.values()))
for name, band in (values | {"paired difference": difference}).items():
    print(f"{name:>17}: L(0) = {band['mean'].values[0]:.4f} ± {band.error.values[0]:.4f}")

figure, axes = plt.subplots(2, figsize=(7.5, 6.5), layout="constrained")
plot.bands(values, axes[0])
plot.bands(difference, axes[1])
figure.savefig(arguments.out, dpi=150)
print(f"Wrote {arguments.out}")
