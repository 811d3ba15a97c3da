"""Tune the game by the gradient of its value, and test the result on unseen paths.

python examples/tune.py [--small] [--out tune.png]
"""

import argparse

import equinox as eqx
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import optax

import gcl_dyn as gcl
from gcl_dyn import analysis, plot

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--small", action="store_true", help="a few steps on tiny paths")
parser.add_argument("--out", default="tune.png")
arguments = parser.parse_args()
steps, unseen, vertices = (4, 4, 12) if arguments.small else (20, 32, 24)

START = dict(rate=0.5, features=0.1, edges=0.2, weights=0.02, timescale=0.3)
# Speed is free, so the rate would grow until the flow is stiff and its gradient unreliable.
MOST = dict(rate=4.0, features=1.0, edges=1.0, weights=0.2, timescale=4.0)
MODEL = gcl.models.SGC(6, 3, hops=1, key=jax.random.key(1))
# The judge stays fixed. Otherwise the learner could lower its value by remembering less.
JUDGE = gcl.Cost(memory="mean", ridge=0.02)


def path(key):
    return gcl.processes.DriftingSBM(vertices, 4.0, features=6, classes=3, degree=4, key=key)


def learner(settings):
    cost = gcl.Cost(memory="exponential", timescale=settings["timescale"], ridge=0.02)
    radius = {move: settings[move] for move in ("features", "edges", "weights")}
    return cost, gcl.Game(settings["rate"], radius=radius)


@eqx.filter_jit
@eqx.filter_value_and_grad
def value(logs, process):
    """L(t0), in the logarithms of the settings, which keeps them positive."""
    settings = jax.tree.map(jnp.exp, logs)
    return gcl.solve(process, MODEL, *learner(settings), evaluation=JUDGE, save_at=2).value[0]


train_key, test_key = jax.random.split(jax.random.key(0))
logs = {name: jnp.log(jnp.float32(setting)) for name, setting in START.items()}
optimizer, history = optax.adam(0.15), [START]
state = optimizer.init(logs)
for key in jax.random.split(train_key, steps):  # a new path for each step
    updates, state = optimizer.update(value(logs, path(key))[1], state)
    logs = {name: jnp.minimum(logs[name] + updates[name], jnp.log(MOST[name])) for name in logs}
    history.append({name: float(jnp.exp(log)) for name, log in logs.items()})

paths = [path(key) for key in jax.random.split(test_key, unseen)]
before, after = (
    analysis.ensemble(paths, MODEL, *learner(settings), evaluation=JUDGE, save_at=21)
    for settings in (START, history[-1])
)
change = analysis.bands(analysis.paired(after, before))
for name, setting in history[-1].items():
    print(f"{name:>9}: {START[name]:.3g} -> {setting:.3g}")
first, last = before.value.values[:, 0], after.value.values[:, 0]
print(f"L(0) on {unseen} unseen paths: {first.mean():.3f} -> {last.mean():.3f}")
print(f"change {change['mean'].values[0]:.3f} ± {change.error.values[0]:.3f}", end=", ")
print(f"lower on {(last < first).sum()} paths")

figure, axes = plt.subplots(2, figsize=(7.5, 6.5), layout="constrained")
for name, marker in zip(START, "os^Dv", strict=True):
    label = name if name in ("rate", "timescale") else f"radius of the {name}"
    axes[0].semilogy([row[name] for row in history], marker=marker, markersize=3, label=label)
axes[0].set(xlabel="tuning step", ylabel="setting")
axes[0].legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
plot.bands({"before": analysis.bands(before), "after": analysis.bands(after)}, axes[1])
figure.savefig(arguments.out, dpi=150)
print(f"Wrote {arguments.out}")
