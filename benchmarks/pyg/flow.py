"""Descent under the mean kernel on a `DriftingSBM`, by torchdiffeq's Dopri5 over PyG."""

from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torchdiffeq import odeint

from ..harness import Work, distance
from .graphs import FORMS, Edges, Pattern, indices, tensor

NODES = (2, 3, 4, 5, 6, 8)


def solver(draws, rates, ends, horizon, initial, widths, ridge):
    """Today's graph and the Gauss nodes of the past go through as one batch, normalised once."""
    draws = {name: tensor(array) for name, array in draws.items()}
    vertices, (a, b, c), (senders, receivers) = len(draws["noise"]), widths, indices(ends)
    label = F.one_hot(indices(np.arange(vertices) % c)).float()

    def faded(name, t):
        return torch.sin(rates[name] * t / 2) ** 2

    def graphs(t):
        angle = rates["feature_drift"] * t[..., None]
        means = angle.cos() * draws["means"] + angle.sin() * draws["turned_means"]
        phi = torch.lerp(draws["phi"], draws["turned_phi"], faded("edge_drift", t))
        present = 1 - faded("vertex_drift", t * draws["vertex_pace"])
        blend = faded("concept_drift", t * draws["concept_pace"])[..., None]
        x = draws["noise"] + rates["separation"] * label @ means
        weights = phi * present.index_select(1, senders) * present.index_select(1, receivers)
        return x, weights, present * draws["train"], torch.lerp(label, label.roll(1, 1), blend)

    @cache
    def patterns(copies, form):
        size = copies * vertices
        edges = np.hstack([ends + k * vertices for k in range(copies)])
        loops = np.hstack([edges, np.tile(np.arange(size), (2, 1))])
        return [Pattern(r, s, (size, size), form) for s, r in (edges, loops)]

    def run(rtol, nodes, form="EdgeIndex"):
        points, shares = np.polynomial.legendre.leggauss(nodes)
        fractions = tensor(np.append((points + 1) / 2, 1))[:, None]
        shares = tensor(np.append(shares / 2, 1))

        def field(t, state):
            x, weights, share, y = graphs(t * fractions)
            convolve = Edges(*patterns(nodes + 1, form), weights.flatten()).normalised
            w = state[0].detach().requires_grad_()
            first, second, *biases = w.split([a * b, b * c, b, c])
            h = torch.addmm(biases[0], convolve(x.flatten(0, 1)), first.view(a, b)).tanh()
            outputs = convolve(h @ second.view(b, c)) + biases[1]
            losses = F.cross_entropy(outputs, y.flatten(0, 1), reduction="none").view(share.shape)
            cost = shares @ ((share * losses).sum(1) / share.sum(1)) + ridge / 2 * w @ w
            return -torch.autograd.grad(cost, w)[0], cost.detach()[None]

        start, times = (tensor(initial), tensor([0.0])), tensor([0.0, horizon])
        weights, spent = odeint(field, start, times, rtol=rtol, atol=rtol / 100, method="dopri5")
        return dict(weights=weights[-1].cpu().numpy(), value=float(spent[-1]))

    return run


def at_equal_error(exact, error, tolerances, **problem):
    """The loosest tolerance that passes with ample nodes, and then the fewest nodes that do."""
    run = solver(**problem)
    gap = cache(lambda rtol, nodes: distance(run(rtol, nodes), exact))
    rtol = next(rtol for rtol in tolerances if gap(rtol, NODES[-1]) <= error)
    settings = [(rtol, next(nodes for nodes in NODES if gap(rtol, nodes) <= error))]
    # A tighter tolerance may leave room for a node less.
    for tighter in [tolerance for tolerance in tolerances if tolerance < rtol][:1]:
        fewer = settings[0][1] - 1
        settings += [(tighter, fewer)] * (gap(tighter, fewer) <= error)

    def work(rtol, nodes, form):
        note = f"its rtol {rtol:g}, {nodes} nodes, error {gap(rtol, nodes):.0e}"
        return Work(partial(run, rtol, nodes, form), note=lambda _: note)

    return {f"{form} at {rtol:g}": work(rtol, n, form) for rtol, n in settings for form in FORMS}


def one_member(rtol, **problem):
    """A sweep would be a loop, so one member stands for each."""
    return Work(partial(solver(**problem), rtol, 4))
