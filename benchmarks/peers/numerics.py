"""SciPy, for what has a closed form or is an ordinary ODE."""

from functools import partial

import numpy as np
import scipy.integrate
import scipy.linalg
import scipy.sparse

from ..harness import Work


def physics(experiment, x, horizon, ends, phi):
    """Heat or Kuramoto on a graph that stands still, with dense output as ours has."""
    table, adjacency = experiment["process"], scipy.sparse.csr_array((phi, ends), 2 * [len(x)])
    degree = adjacency.sum(1)[:, None]

    def heat(_, state):
        state = state.reshape(x.shape)
        return table["diffusivity"] * (adjacency @ state - degree * state).ravel()

    def kuramoto(_, phase):
        sin, cos = np.sin(phase), np.cos(phase)
        return x[:, 2] + table["coupling"] * (cos * (adjacency @ sin) - sin * (adjacency @ cos))

    def run(method):
        warm = table["kind"] == "heat"
        field, start = (heat, x.ravel()) if warm else (kuramoto, np.arctan2(x[:, 1], x[:, 0]))
        options = dict(method=method, dense_output=True, rtol=1e-6, atol=1e-6)
        end = scipy.integrate.solve_ivp(field, (0, horizon), start, **options).sol(horizon)
        return dict(x=end.reshape(x.shape) if warm else np.c_[np.cos(end), np.sin(end), x[:, 2]])

    return {method: Work(partial(run, method)) for method in ("RK45", "DOP853")}


def ridge(experiment, frames, ends, **_):
    """L* of a linear model with one hop and no bias, when the past is an integral of snapshots."""
    cost, vertices = experiment["cost"], len(frames[0]["y"])
    points, shares = np.polynomial.legendre.leggauss(8)

    def moments(frame):
        adjacency = scipy.sparse.csr_array((frame["a"], tuple(ends[::-1])), (vertices, vertices))
        scale = (1 + adjacency.sum(1))[:, None] ** -0.5
        x = scale * frame["x"]
        both = np.hstack([scale * (adjacency @ x + x), frame["y"]])
        return (both.T @ (both * frame["mass"][:, None])).astype(float) / frame["mass"].sum()

    def least(total, features=frames[0]["x"].shape[1]):
        gram, cross = total[:features, :features], total[:features, features:]
        weights = scipy.linalg.solve(gram + cost["ridge"] * np.eye(features), cross, assume_a="pos")
        return weights, (np.trace(total[features:, features:]) - np.vdot(weights, cross)) / 2

    def run():
        past, value = 0, 0
        for today in map(moments, frames):
            times = cost["current"] + (points + 1) / 2
            value += shares / 2 @ [least(past + t * today)[1] for t in times]
            past = past + today
        return dict(value=value, weights=least(past + cost["current"] * today)[0].ravel())

    return Work(run)


def product(rows, columns, values, x, repeats):
    matrices = [scipy.sparse.csr_array((v, (rows, columns)), 2 * [x.shape[1]]) for v in values]

    def run():
        h = x
        for _ in range(repeats):
            h = [matrix @ part for matrix, part in zip(matrices, h, strict=True)]
        return h

    return Work(run, lambda h: dict(product=np.stack(h)), repeats)
