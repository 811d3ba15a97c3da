"""What does edge drift cost, on average over random paths?

The same keys give the same graphs at t = 0, and the same drift of every other kind. So paths with
and without edge drift come in pairs, and most of the noise cancels in their difference.
"""

import jax
from matplotlib import pyplot

import gcl_dyn as gcl
from gcl_dyn import analysis


def main(paths=256, vertices=48):
    keys = jax.random.split(jax.random.key(0), paths)
    model = gcl.models.GCN(8, [8], 3, key=jax.random.key(1))
    members = {}
    for name, rate in {"with edge drift": 0.5, "without": 0.0}.items():
        settings = dict(features=8, classes=3, edge_drift=rate)
        processes = [gcl.processes.DriftingSBM(vertices, 5.0, key=key, **settings) for key in keys]
        members[name] = analysis.ensemble(processes, model, save_at=26)

    values = {name: analysis.bands(found) for name, found in members.items()}
    difference = analysis.bands(analysis.paired(*members.values()))
    for name, band in (values | {"paired difference": difference}).items():
        print(f"{name:>17}: L(0) = {band['mean'].values[0]:.4f} ± {band.error.values[0]:.4f}")

    figure, axes = pyplot.subplots(2, figsize=(7.2, 5.4), layout="constrained")
    gcl.plot.bands(values, axes[0])
    gcl.plot.bands(difference, axes[1])
    return figure


if __name__ == "__main__":
    main().savefig("ensemble.png")
