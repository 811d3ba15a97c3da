"""Can the learner's settings be tuned by gradient?

`solve` is differentiable, so Adam can lower the value L(0) in the rate, the memory's timescale and
the game's radius. Each step draws a new path, and the result is tested on unseen ones.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from matplotlib import pyplot

import gcl_dyn as gcl
from gcl_dyn import analysis

START = dict(rate=0.5, timescale=0.3, radius=0.1)
# Speed is free, so the rate would grow until the flow is stiff and its gradient unreliable.
MOST = dict(rate=4.0, timescale=4.0, radius=1.0)


def main(vertices=24, steps=20, unseen=32):
    model = gcl.models.SGC(6, 3, hops=1, key=jax.random.key(1))
    # The judge stays fixed. Otherwise the learner could lower its value by remembering less.
    judge = gcl.Cost(memory="mean", ridge=0.02)

    def path(key):
        return gcl.processes.DriftingSBM(vertices, 4.0, features=6, classes=3, degree=4, key=key)

    def learner(logs):  # logarithms keep the settings positive
        settings = jax.tree.map(jnp.exp, logs)
        cost = gcl.Cost(memory="exponential", timescale=settings["timescale"], ridge=0.02)
        return cost, gcl.Game(settings["rate"], moves=["features"], radius=settings["radius"])

    @eqx.filter_jit
    @eqx.filter_value_and_grad
    def value(logs, process):
        return gcl.solve(process, model, *learner(logs), evaluation=judge, save_at=2).value[0]

    train_key, test_key = jax.random.split(jax.random.key(0))
    logs = {name: jnp.log(jnp.float32(setting)) for name, setting in START.items()}
    optimizer, history = optax.adam(0.15), [logs]
    state = optimizer.init(logs)
    for key in jax.random.split(train_key, steps):
        change, state = optimizer.update(value(logs, path(key))[1], state)
        logs = {name: jnp.minimum(logs[name] + change[name], jnp.log(MOST[name])) for name in logs}
        history.append(logs)

    paths = [path(key) for key in jax.random.split(test_key, unseen)]
    tests = {
        name: analysis.ensemble(paths, model, *learner(logs), evaluation=judge, save_at=21)
        for name, logs in dict(before=history[0], after=history[-1]).items()
    }
    before, after = (members.value.values[:, 0] for members in tests.values())
    print(f"L(0) goes from {before.mean():.2f} to {after.mean():.2f} on unseen paths")
    print(f"It is lower on {(after < before).sum()} of {unseen}")

    figure, axes = pyplot.subplots(2, figsize=(7.2, 5.4), layout="constrained")
    for index, name in enumerate(logs):
        look = gcl.plot.line(index, marked=True)
        axes[0].semilogy([jnp.exp(row[name]) for row in history], label=name, **look)
    axes[0].set(xlabel="tuning step", ylabel="setting")
    axes[0].locator_params("x", integer=True)
    axes[0].legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    gcl.plot.bands({name: analysis.bands(members) for name, members in tests.items()}, axes[1])
    return figure


if __name__ == "__main__":
    main().savefig("tune.png")
