"""A plain dense implementation of the definitions, which shares no code with the package."""

from itertools import pairwise

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gcl_dyn as gcl


def near(number, **tolerance):
    return pytest.approx(float(number), **tolerance)


def random_graphs(seed, snapshots=2, vertices=7, features=3, outputs=2, edges=16, classes=False):
    """Arrays for `Snapshots`, with directed edges, parallel edges and loops as chance has them."""
    rng = np.random.default_rng(seed)
    return dict(
        x=rng.normal(size=(snapshots, vertices, features)),
        y=rng.integers(0, outputs, (snapshots, vertices))
        if classes
        else rng.normal(size=(snapshots, vertices, outputs)),
        senders=rng.integers(0, vertices, edges),
        receivers=rng.integers(0, vertices, edges),
        phi=rng.uniform(0.3, 1.5, (snapshots, edges)),
        present=rng.uniform(0.4, 0.9, (snapshots, vertices)),
    )


def drifting(seed=0, times=(0.0, 2.0), interpolation="linear", **sizes):
    arrays = random_graphs(seed, len(times), **sizes)
    return gcl.processes.Snapshots(np.array(times), interpolation=interpolation, **arrays)


def small_gcn(features=3, outputs=2, seed=0, **options):
    return gcl.models.GCN(features, [4], outputs, key=jax.random.key(seed), **options)


class Opaque(eqx.Module):
    model: eqx.Module

    def __call__(self, graph):
        return self.model(graph)


def adjacency(senders, receivers, phi, present):
    size = len(present)
    matrix = jnp.eye(size).at[receivers, senders].add(phi * present[senders] * present[receivers])
    scale = matrix.sum(1) ** -0.5
    return scale[:, None] * matrix * scale[None]


def gcn(widths):
    """A tanh GCN as a function of flat weights (each W, then each b) and a graph."""

    def forward(w, graph, ends):
        matrix, h = adjacency(*ends, graph["phi"], graph["present"]), graph["x"]
        shapes = list(pairwise(widths))
        at, bias = 0, sum(a * b for a, b in shapes)
        for layer, (a, b) in enumerate(shapes):
            h = jnp.tanh(h) if layer else h
            h = matrix @ h @ w[at : at + a * b].reshape(a, b) + w[None, bias : bias + b]
            at, bias = at + a * b, bias + b
        return h

    return forward


def task_loss(outputs, graph, kind="squared"):
    if kind == "squared":
        losses = ((outputs - graph["y"]) ** 2).sum(1) / 2
    else:
        losses = -(graph["y"] * jax.nn.log_softmax(outputs)).sum(1)
    share = graph["present"] * graph.get("train", 1.0)
    return share @ losses / share.sum()


def cost(forward, ends, graphs, weights, ridge, kind="squared"):
    """`J(w, u_x, u_phi)` for stacked graphs with these weights."""

    def total(w, u_x=0.0, u_phi=0.0):
        def one(graph):
            moved = graph | dict(x=graph["x"] + u_x, phi=graph["phi"] * jnp.exp(u_phi))
            return task_loss(forward(w, moved, ends), graph, kind)

        return weights @ jax.vmap(one)(graphs) + ridge / 2 * w @ w

    return total


def game_gradient(total, w, today, game):
    """The leader's gradient, with the follower's moves held as whole arrays."""
    labels = jnp.maximum((today["present"] * today.get("train", 1.0)).sum(), 1)
    moves = dict(
        features=(lambda w, u: total(w, u_x=u), today["x"]),
        edges=(lambda w, u: total(w, u_phi=u), today["phi"]),
        weights=(lambda w, u: total(w + u), w),
    )
    leader = jax.grad(total)(w)
    for name, (moved, like) in moves.items():
        u = jnp.zeros_like(like)
        for _ in range(game.ascent_steps):
            g, unit = jax.grad(moved, 1)(w, u), 1.0
            square = (g**2).sum()
            if game.norm == "relative" and name == "features":
                g, unit = labels * g, (today["x"] ** 2).sum(1, keepdims=True)
                square = (g**2).sum(1, keepdims=True)
            elif game.norm == "relative" and name == "edges":
                g, square = labels * g, (labels * g) ** 2
            elif game.norm == "relative":
                unit = w @ w
            step = unit * g / jnp.sqrt(unit * square + game.smoothing**2)
            u = u + game.radius[name] / game.ascent_steps * step
        leader = leader + game.beta[name] * jax.grad(moved)(w, u)
    return leader / (1 + sum(game.beta.values()))


def integrate(field, start, end, y0):
    controller = diffrax.PIDController(1e-11, 1e-13)
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5(),
        start,
        end,
        1e-3,
        y0,
        stepsize_controller=controller,
    )
    return jax.tree.map(lambda leaf: leaf[0], solution.ys)


def value_by_brute_force(path, forward, ends, kernel, settings, policy, horizon):
    """`V(t, d, w)` on a smooth path from 0: the past as it was, and `d` added from t on."""
    points, shares = np.polynomial.legendre.leggauss(14)

    def value(t, d, w):
        def field(tau, y, _):
            def later(s):
                return {name: v + d[name] for name, v in path(s).items()}

            before, after = t * (points + 1) / 2, t + (tau - t) * (points + 1) / 2
            stacks = jax.vmap(path)(before), jax.vmap(later)(jnp.append(after, tau))
            graphs = jax.tree.map(lambda *parts: jnp.concatenate(parts), *stacks)
            past = jnp.concatenate([t * shares, (tau - t) * shares]) / 2
            past = past * kernel(tau, jnp.concatenate([before, after]))
            total = cost(forward, ends, graphs, jnp.append(past, settings.current), settings.ridge)
            if isinstance(policy, gcl.Game):
                gradient = game_gradient(total, y[0], later(tau), policy)
            else:
                gradient = jax.grad(total)(y[0])
            return -policy.rate * gradient, total(y[0])

        return integrate(field, t, horizon, (w, jnp.zeros(())))[1]

    return jax.jit(value)
