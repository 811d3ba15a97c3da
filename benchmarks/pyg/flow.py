"""Descent under the mean kernel on a `DriftingSBM`, by torchdiffeq's Dopri5 over PyG."""

from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch.func import functional_call
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torchdiffeq import odeint

from ..harness import Work, distance
from .graphs import FORMS, Edges, Pattern, indices, tensor

NODES = (2, 3, 4, 5, 6, 8)


def _by_layers(layers, edges, x, weights, matrices, biases):
    normalised = gcn_norm(edges, weights, len(x))
    for i, (layer, matrix, bias) in enumerate(zip(layers, matrices, biases, strict=True)):
        named = {"lin.weight": matrix.T, "bias": bias}
        x = functional_call(layer, named, (x.tanh() if i else x, *normalised))
    return x


def _by_hand(patterns, x, weights, matrices, biases):
    """With the sorted patterns kept, and each product taken at the narrower width."""
    convolve = Edges(*patterns, weights).normalised
    h = torch.addmm(biases[0], convolve(x), matrices[0]).tanh()
    return convolve(h @ matrices[1]) + biases[1]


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
    def network(copies, form):
        """From stacked features, edge weights and the four weight arrays to the outputs."""
        size = copies * vertices
        edges = np.hstack([ends + k * vertices for k in range(copies)])
        if form == "GCNConv":
            layers = [GCNConv(*shape, normalize=False) for shape in ((a, b), (b, c))]
            return partial(_by_layers, layers, indices(edges))
        loops = np.hstack([edges, np.tile(np.arange(size), (2, 1))])
        return partial(_by_hand, [Pattern(r, s, (size, size), form) for s, r in (edges, loops)])

    def run(rtol, nodes, form="EdgeIndex"):
        points, shares = np.polynomial.legendre.leggauss(nodes)
        fractions = tensor(np.append((points + 1) / 2, 1))[:, None]
        shares = tensor(np.append(shares / 2, 1))

        def field(t, state):
            x, weights, share, y = graphs(t * fractions)
            w = state[0].detach().requires_grad_()
            first, second, *biases = w.split([a * b, b * c, b, c])
            matrices = first.view(a, b), second.view(b, c)
            outputs = network(nodes + 1, form)(x.flatten(0, 1), weights.flatten(), matrices, biases)
            losses = F.cross_entropy(outputs, y.flatten(0, 1), reduction="none").view(share.shape)
            cost = shares @ ((share * losses).sum(1) / share.sum(1)) + ridge / 2 * w @ w
            return -torch.autograd.grad(cost, w)[0], cost.detach()[None]

        start, times = (tensor(initial), tensor([0.0])), tensor([0.0, horizon])
        weights, spent = odeint(field, start, times, rtol=rtol, atol=rtol / 100, method="dopri5")
        return dict(weights=weights[-1].cpu().numpy(), value=float(spent[-1]))

    return run


def at_equal_error(exact, error, tolerances, forms=FORMS, **problem):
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

    return {f"{form} at {rtol:g}": work(rtol, n, form) for rtol, n in settings for form in forms}


def one_member(rtol, **problem):
    """A sweep would be a loop, so one member stands for each."""
    run = solver(**problem)
    return {
        form: Work(partial(run, rtol, 4, form), lambda found: dict(value=found["value"]))
        for form in FORMS
    }
