"""The relative game with every beta at 1, for arrays of either JAX or PyTorch."""

from typing import NamedTuple

_RADII = dict(features=0.1, edges=0.2, weights=0.02)


class Settings(NamedTuple):
    steps: int
    smoothing: float


def settings(policy):
    return Settings(policy["ascent_steps"], policy["smoothing"])


def stride(move, g, game, rows, labels, w):
    """One step up the gradient g. `rows` has the squared norms of the vertices' features."""
    if move == "features":
        unit, gain, square = rows, labels, (g * g).sum(1)[:, None]
    elif move == "edges":
        unit, gain, square = 1, labels, g * g
    else:
        unit, gain, square = w @ w, 1, g @ g
    length = _RADII[move] / game.steps
    return g * (length * unit * gain * (unit * gain**2 * square + game.smoothing**2) ** -0.5)


def displaced(cost):
    """The cost under each move, as a function of the weights and the displacement."""
    return dict(
        features=lambda w, u: cost(w, u_x=u),
        edges=lambda w, u: cost(w, u_phi=u),
        weights=lambda w, u: cost(w + u),
    )


def ascend(grad, cost, game, rows, labels, starts, w, steps):
    """The follower's replies, `steps` on from `starts`; and the sum of their costs."""
    moved, replies = displaced(cost), {}
    for move, u in zip(moved, starts, strict=True):
        for _ in range(steps):
            g = grad(lambda u, move=move: moved[move](w, u))(u)
            u = u + stride(move, g, game, rows, labels, w)
        replies[move] = u
    return lambda w: sum(moved[move](w, u) for move, u in replies.items())


def unshared(grad, cost, game, rows, labels, zeros, w):
    """The leader's gradient, with a pass for each step of each move."""
    replied = ascend(grad, cost, game, rows, labels, (*zeros, 0 * w), w, game.steps)
    return grad(lambda w: (cost(w) + replied(w)) / 4)(w)


def shared(grad, cost, game, rows, labels, zeros, w):
    """The same, with one pass for the gradient of the cost and the first step of every move."""
    base, *others = grad(cost, (0, 1, 2))(w, *zeros)
    firsts = zip(_RADII, (*others, base), strict=True)
    starts = [stride(move, g, game, rows, labels, w) for move, g in firsts]
    replied = ascend(grad, cost, game, rows, labels, starts, w, game.steps - 1)
    return (base + grad(replied)(w)) / 4
