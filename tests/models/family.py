"""One small member of each kind of model, and a dense NumPy version of what it computes."""

import functools

import equinox as eqx
import jax
import jraph
import numpy as np

from gcl_dyn import models

FEATURES, VERTICES, EDGES, SIZES = 20, 8, 14, (5, 0, 3)
KEY = jax.random.key(0)


# Drawing weights compiles for each set of shapes, so models start at 0 and are `shaken` instead.
def encoder(kind, outputs=3, hidden=(4,), **options):
    return kind(FEATURES, hidden, outputs, init="zeros", **options)


BUILDERS = dict(
    gcn=functools.partial(encoder, models.GCN),
    mlp=functools.partial(encoder, models.MLP),
    appnp=functools.partial(encoder, models.APPNP, alpha=0.3, steps=2),
    gin=functools.partial(encoder, models.GIN),
    sage=functools.partial(encoder, models.GraphSAGE),
    gat=functools.partial(encoder, models.GAT, heads=2),
    mpnn=functools.partial(encoder, models.MPNN, edge_features=2, message_width=5),
    residual=functools.partial(encoder, models.ResidualGCN, hidden=(4,) * 4, decay=3.0),
    graph=lambda outputs=3, **options: models.GraphHead(
        encoder(models.GCN, 4, ()), outputs, pool=["mean", "sum", "max"], init="zeros", **options
    ),
    edge=lambda outputs=3, **options: models.EdgeHead(
        encoder(models.GCN, 4, ()), outputs, edge_features=2, init="zeros", **options
    ),
)


def shaken(model):
    """With every weight away from its start, so that biases and attention count."""
    rng = np.random.default_rng(0)

    def shake(leaf):
        return jax.device_put(np.asarray(leaf) + rng.normal(0, 0.3, leaf.shape))

    return jax.tree.map(lambda leaf: shake(leaf) if eqx.is_inexact_array(leaf) else leaf, model)


@functools.cache
def member(name):
    return shaken(BUILDERS[name]())


def random_graph(seed):
    """Three graphs, one empty, with loops, edges of weight 0, and vertices more or less absent."""
    rng = np.random.default_rng(seed)
    owner = np.repeat(np.arange(len(SIZES)), SIZES)
    candidates = np.argwhere(owner[:, None] == owner[None])
    senders, receivers = candidates[np.sort(rng.choice(len(candidates), EDGES, False))].T
    pairs = np.concatenate([[senders, receivers], rng.integers(0, VERTICES, (2, 4))], axis=1)
    return dict(
        x=rng.normal(size=(VERTICES, FEATURES)) * (rng.random((VERTICES, FEATURES)) < 0.5),
        present=rng.choice([0, 0.6, 1, 1, 1], VERTICES),
        senders=senders,
        receivers=receivers,
        phi=rng.uniform(0.2, 2, EDGES) * (rng.random(EDGES) < 0.75),
        edge_x=rng.normal(size=(EDGES, 2)),
        pairs=pairs,
    )


def packed(g):
    joins = (g["pairs"][0][:, None] == g["senders"]) & (g["pairs"][1][:, None] == g["receivers"])
    edge = (joins * (1 + np.arange(len(g["phi"])))).sum(1) - 1
    return jraph.GraphsTuple(
        nodes=dict(x=g["x"], present=g["present"]),
        edges=dict(phi=g["phi"], edge_x=g["edge_x"]),
        senders=g["senders"],
        receivers=g["receivers"],
        globals=dict(senders=g["pairs"][0], receivers=g["pairs"][1], edge=edge),
        n_node=np.array(SIZES),
        n_edge=np.bincount(2 * (g["senders"] >= SIZES[0]), minlength=3),
    )


def reference(model, g):
    """The model's outputs from dense matrices, in which weight 0 and no edge are one thing."""
    a, e = np.zeros((VERTICES, VERTICES)), np.zeros((VERTICES, VERTICES, 2))
    a[g["receivers"], g["senders"]] = g["phi"]
    e[g["receivers"], g["senders"]] = g["edge_x"]
    a = a * np.outer(g["present"], g["present"])
    model = jax.tree.map(np.asarray, model)
    if not hasattr(model, "encoder"):
        return DENSE[type(model)](model, g["x"], a, e)
    h = np.tanh(DENSE[type(model.encoder)](model.encoder, g["x"], a, e))
    return pooled(model, h, g["present"]) if model.level == "graph" else scored(model, h, a, e, g)


def normalised(a):
    a = a + np.eye(len(a))
    return a / np.sqrt(np.outer(a.sum(1), a.sum(1)))


def mean_weights(a):
    degree = a.sum(1, keepdims=True)
    return a / np.where(degree >= 1, degree, degree + (1 - degree) ** 3)


def chain(m, h, layer):
    for i, bias in enumerate(m.biases):
        h = layer(i, np.tanh(h) if i else h) + bias
    return h


def perceptron(m, h):
    return chain(m, h, lambda i, h: h @ m.weights[i])


def appnp(m, x, a, e):
    step, h = 0.7 * normalised(a), perceptron(m, x)
    return (step @ step + 0.3 * step + 0.3 * np.eye(len(a))) @ h


def gin(m, x, a, e):
    h = x
    for i, epsilon in enumerate(m.epsilon):
        h = (1 + epsilon) * h + a @ h
        h = np.tanh(h @ m.weights[2 * i] + m.biases[2 * i])
        out = h @ m.weights[2 * i + 1] + m.biases[2 * i + 1]
        h = np.tanh(out)
    return out


def gat(m, x, a, e):
    def layer(i, h):
        heads, parts = 2 if i == 0 else 1, []
        for columns in np.split(np.arange(m.weights[i].shape[1]), heads):
            z, (p, q) = h @ m.weights[i][:, columns], m.attention[i][:, columns]
            u = (z @ p)[:, None] + (z @ q)[None]
            score = np.where(a + np.eye(len(a)) > 0, 0.2 * u + 0.8 * np.logaddexp(0, u), -np.inf)
            share = (a + np.eye(len(a))) * np.exp(score - score.max(1, keepdims=True))
            parts.append(share @ z / share.sum(1, keepdims=True))
        return np.hstack(parts)

    return chain(m, x, layer)


def mpnn(m, x, a, e):
    def layer(i, h):
        messages = np.tanh((h @ m.senders[i])[None] + e @ m.edges[i][:-1] + m.edges[i][-1])
        shares = mean_weights(a) if m.aggregate == "mean" else a
        return h @ m.weights[i] + np.einsum("rs,rsw->rw", shares, messages) @ m.updates[i]

    return chain(m, x, layer)


def residual(m, x, a, e):
    def layer(number, h):
        return normalised(a) @ h @ m.weights[number - 1] + m.biases[number - 1]

    h = {1: np.tanh(layer(1, x))}
    for i in (2, 3, 4):
        g = np.tanh(layer(i, h[i - 1]))
        cosine = (g * h[1]).sum(1) / np.sqrt(((g**2).sum(1) + 1e-4) * ((h[1] ** 2).sum(1) + 1e-4))
        h[i] = np.exp(cosine - i / 3)[:, None] * g + h[max(i - 2, 1)]
    return layer(5, h[4])


def pooled(m, h, present):
    rows = []
    for members in np.split(np.arange(VERTICES), np.cumsum(SIZES)[:-1]):
        members = members[present[members] > 0]
        if len(members) == 0:
            rows.append(np.zeros(3 * h.shape[1]))
            continue
        own, share = h[members], present[members, None]
        mean = (share * own).sum(0) / share.sum()
        rows.append(
            np.hstack([mean, (share * own).sum(0), (share * own + (1 - share) * mean).max(0)])
        )
    return perceptron(m.perceptron, np.array(rows))


def scored(m, h, a, e, g):
    rows = []
    for s, r in g["pairs"].T:
        bilinear = np.einsum("i,ijo,j", h[s], m.form, h[r])
        if m.symmetric:
            bilinear = (bilinear + np.einsum("i,ijo,j", h[r], m.form, h[s])) / 2
        own = np.hstack([np.log1p(a[r, s]), np.tanh(a[r, s]) * e[r, s]])
        rows.append(bilinear + h[s] @ m.ends[0] + h[r] @ m.ends[-1] + own @ m.own + m.bias)
    return np.array(rows)


DENSE = {
    models.GCN: lambda m, x, a, e: chain(m, x, lambda i, h: normalised(a) @ h @ m.weights[i]),
    models.MLP: lambda m, x, a, e: perceptron(m, np.linalg.matrix_power(normalised(a), m.hops) @ x),
    models.GraphSAGE: lambda m, x, a, e: chain(
        m, x, lambda i, h: h @ m.weights[i] + mean_weights(a) @ h @ m.neighbours[i]
    ),
    models.APPNP: appnp,
    models.GIN: gin,
    models.GAT: gat,
    models.MPNN: mpnn,
    models.ResidualGCN: residual,
}
