"""Hand-written JAX loops over one graph."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

import gcl_dyn as gcl
from gcl_dyn.experiments import build, load

from ..harness import Work
from .game import settings, unshared


def descend(gradient, parameters, rate, steps):
    optimizer = optax.adam(rate)

    def step(state, _):
        updates, moments = optimizer.update(gradient(state[0]), state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    return jax.lax.scan(step, (parameters, optimizer.init(parameters)), length=steps)[0][0]


def same_gradient(file, experiment, **_):
    """A scan over our own gradient, with none of what `solve` checks, measures and saves."""
    built, solver = build(load(file)), experiment["solver"]
    term = gcl.GCLTerm(*(built[name] for name in ("process", "model", "cost", "policy")))

    @eqx.filter_jit
    def run(term):
        problem = term.problem
        end, context = jnp.asarray(problem.process.t1), problem.context(jnp.int32(0))
        batch = problem.batch(term.cost, end, context, reused=True)
        start = problem.parameters(problem.initial)
        pace = solver["learning_rate"], solver["descent_steps"]
        return ravel_pytree(descend(lambda p: term.policy.gradient(batch, p)[1], start, *pace))[0]

    return Work(lambda: dict(weights=np.asarray(run(term))), steps=solver["descent_steps"])


def all_the_arithmetic(experiment, frames, ends, weights, **_):
    """A ReLU GCN under `jit` that saves nothing: dense features, the whole graph, every pass."""
    (frame,), solver, policy = frames, experiment["solver"], experiment["policy"]
    initial, unflatten = ravel_pytree(list(weights.values()))
    train, vertices = np.flatnonzero(frame["mass"]), len(frame["y"])
    senders, receivers = np.hstack([ends, np.tile(np.arange(vertices), (2, 1))])
    total = partial(jax.ops.segment_sum, segment_ids=receivers, num_segments=vertices)

    @partial(jax.jit, static_argnums=1)
    def run(x, steps):
        def cost(w, u_x=0.0, u_phi=None):
            a = jnp.append(
                frame["a"] * (1 if u_phi is None else jnp.exp(u_phi)), jnp.ones(vertices)
            )
            scale = jax.lax.rsqrt(total(a))
            a, (first, second, *biases) = (
                (a * scale[senders] * scale[receivers])[:, None],
                unflatten(w),
            )
            h = jax.nn.relu(total(a * ((x + u_x) @ first)[senders]) + biases[0])
            outputs = (total(a * (h @ second)[senders]) + biases[1])[train]
            loss = optax.softmax_cross_entropy(outputs, frame["y"][train]).mean()
            return loss + experiment["cost"]["ridge"] / 2 * w @ w

        gradient = jax.grad(cost)
        if policy["kind"] == "game":
            zeros = jnp.zeros_like(x), jnp.zeros_like(frame["a"])
            game = settings(policy), (x**2).sum(1, keepdims=True), len(train)
            gradient = partial(unshared, jax.grad, cost, *game, zeros)
        return descend(gradient, initial, solver["learning_rate"], steps)

    x = jnp.asarray(frame["x"].toarray())

    def work(steps):
        return Work(lambda: dict(weights=np.asarray(run(x, steps))), steps=steps)

    return work(solver["descent_steps"])._replace(sample=work(solver["descent_steps"] // 10))
