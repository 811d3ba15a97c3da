"""A tiny linear problem, and its cost written again in dense NumPy."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np

import gcl_dyn as gcl

SENDERS, RECEIVERS = np.array([0, 1, 1, 2, 2, 3, 0]), np.array([1, 0, 2, 1, 3, 2, 3])
RIDGE = 0.1
TIGHT = dict(rtol=1e-8, atol=1e-10)


def snapshots(seed=0, jump=1.0, features=2):
    """Three snapshots of four vertices, which differ in proportion to `jump`."""
    random = np.random.default_rng(seed)

    def draw(middle, spread, *shape):
        changes = jump * random.uniform(-spread, spread, (3, *shape))
        return middle + changes

    return dict(
        x=draw(random.normal(size=(4, features)), 1.0, 4, features),
        y=draw(random.normal(size=(4, 1)), 1.0, 4, 1),
        phi=draw(1.0, 0.9, 7),
        present=draw(0.6, 0.39, 4),
    )


def process(data, interpolation="hold"):
    edges = dict(senders=SENDERS, receivers=RECEIVERS)
    return gcl.processes.Snapshots(np.arange(3.0), **data, **edges, interpolation=interpolation)


def model(weights=(0.5, -0.3)):
    zeros = gcl.models.SGC(len(weights), 1, hops=1, bias=False, init="zeros")
    return eqx.tree_at(lambda m: m.weight, zeros, jnp.asarray(np.reshape(weights, (-1, 1)), float))


def cost(**changes):
    return gcl.Cost(**dict(memory="integral", ridge=RIDGE) | changes)


def dense_graph(data, k):
    """The normalised adjacency of snapshot k, and each vertex's share of its loss."""
    present, matrix = data["present"][k], np.eye(4)
    matrix[RECEIVERS, SENDERS] += data["phi"][k] * present[SENDERS] * present[RECEIVERS]
    scale = matrix.sum(1) ** -0.5
    return scale[:, None] * matrix * scale, present / present.sum()


def quadratic(data, piece, t):
    """A, b and c in `J = w'Aw/2 - b'w + c`, on a piece of the path that holds."""
    matrix, vector, constant = RIDGE * np.eye(data["x"].shape[2]), 0.0, 0.0
    for k in range(piece + 1):
        adjacency, share = dense_graph(data, k)
        design, y = adjacency @ data["x"][k], data["y"][k][:, 0]
        share = share * (1 if k < piece else 1 + t - piece)
        matrix = matrix + design.T @ (share[:, None] * design)
        vector, constant = vector + design.T @ (share * y), constant + share @ y**2 / 2
    return matrix, vector, constant


def dense_cost(data, piece, t, w):
    matrix, vector, constant = quadratic(data, piece, t)
    return w @ matrix @ w / 2 - vector @ w + constant, matrix @ w - vector
