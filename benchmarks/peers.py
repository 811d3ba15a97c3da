"""The same work in PyG and torchdiffeq. Weights go in and out flat, in gcl_dyn's order.

It runs on the device that JAX uses. Each run ends by copying its result to the host, which waits
for the device.
"""

from functools import partial

import jax
import numpy as np
import torch
import torch.nn.functional as F
from torch.func import functional_call
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor
from torchdiffeq import odeint

NAMES = "first.lin.weight", "second.lin.weight", "first.bias", "second.bias"
DEVICE = dict(cpu="cpu", gpu="cuda" if torch.cuda.is_available() else None).get(
    jax.default_backend()
)
# torch.set_default_device would slow every operation down.
tensor = partial(torch.tensor, device=DEVICE)


class GCN(torch.nn.Module):
    def __init__(self, widths, activation, **options):
        super().__init__()
        self.first = GCNConv(widths[0], widths[1], **options)
        self.second = GCNConv(widths[1], widths[2], **options)
        self.activation, self.widths = activation, widths
        self.to(DEVICE)

    def forward(self, x, *edges):
        return self.second(self.activation(self.first(x, *edges)), *edges)

    def unflatten(self, flat):
        a, b, c = self.widths
        first, second, *biases = flat.split([a * b, b * c, b, c])
        return dict(zip(NAMES, (first.view(a, b).T, second.view(b, c).T, *biases), strict=True))

    def flatten(self):
        named = dict(self.named_parameters())
        return torch.cat([named[name].detach().t().reshape(-1) for name in NAMES]).cpu().numpy()


def tensors(graph):
    x = tensor(graph.nodes["x"].toarray())
    edges = tensor(np.stack([graph.senders, graph.receivers])).long()
    train = tensor(np.flatnonzero(graph.nodes["train"]))
    return x, edges, train, tensor(graph.nodes["y"]).long()[train]


def plain_steps(graph, widths, initial, ridge, rate):
    """PyG at its best: a normalised CSR adjacency built once, sparse features, fused Adam."""
    x, edges, train, labels = tensors(graph)
    edges, weights = gcn_norm(edges, num_nodes=len(x))
    adjacency, x = to_torch_csr_tensor(edges.flip(0), weights), x.to_sparse_csr()

    def run(steps):
        model = GCN(widths, F.relu, normalize=False)
        model.load_state_dict(model.unflatten(tensor(initial)))
        optimizer = torch.optim.Adam(model.parameters(), rate, weight_decay=ridge, fused=True)
        for _ in range(steps):
            optimizer.zero_grad()
            F.cross_entropy(model(x, adjacency)[train], labels).backward()
            optimizer.step()
        return model.flatten()

    return run


def game_steps(graph, widths, initial, ridge, rate, game):
    """PyG as a user would write the relative game, with every beta at 1."""
    x, edges, train, labels = tensors(graph)
    model, units = GCN(widths, F.relu), (x**2).sum(1, keepdim=True)
    smoothing, gain = float(game.smoothing), len(train)

    def cost(w, u_x=None, u_phi=None):
        inputs = x if u_x is None else x + u_x, edges, None if u_phi is None else u_phi.exp()
        outputs = functional_call(model, model.unflatten(w), inputs)
        return F.cross_entropy(outputs[train], labels) + ridge / 2 * w @ w

    def reply(name, moved, like, direction):
        u = torch.zeros_like(like)
        for _ in range(game.ascent_steps):
            (gradient,) = torch.autograd.grad(moved(u.requires_grad_()), u)
            u = u.detach() + float(game.radius[name]) / game.ascent_steps * direction(gradient)
        return u

    def scaled(g, square, unit=1.0):
        return unit * g / (unit * square + smoothing**2).sqrt()

    def run(steps):
        w = tensor(initial, requires_grad=True)
        optimizer = torch.optim.Adam([w], rate)
        for _ in range(steps):
            now = w.detach()
            u_x = reply(
                "features",
                lambda u, now=now: cost(now, u_x=u),
                x,
                lambda g: scaled(gain * g, gain**2 * (g**2).sum(1, keepdim=True), units),
            )
            u_phi = reply(
                "edges",
                lambda u, now=now: cost(now, u_phi=u),
                x.new_zeros(edges.shape[1]),
                lambda g: scaled(gain * g, (gain * g) ** 2),
            )
            u_w = reply(
                "weights",
                lambda u, now=now: cost(now + u),
                now,
                lambda g, now=now: scaled(g, g @ g, now @ now),
            )
            optimizer.zero_grad()
            ((cost(w) + cost(w, u_x=u_x) + cost(w, u_phi=u_phi) + cost(w + u_w)) / 4).backward()
            optimizer.step()
        return w.detach().cpu().numpy()

    return run


def flow(process, widths, initial, ridge):
    """Descent under the mean kernel on a `DriftingSBM`.

    Today's graph and the Gauss nodes of the past go through PyG as one batch, normalised once.
    """
    draws = {name: tensor(np.asarray(array)) for name, array in process.draws.items()}
    topology, vertices = process.topology, process.topology.vertices
    ends = tensor(np.stack([topology.senders, topology.receivers])).long()
    label = F.one_hot(torch.arange(vertices, device=DEVICE) % widths[2]).float()
    model = GCN(widths, torch.tanh, normalize=False)

    def faded(rate, t):
        return torch.sin(float(rate) * t / 2) ** 2

    def graphs(t):
        angle = float(process.feature_drift) * t[..., None]
        means = angle.cos() * draws["means"] + angle.sin() * draws["turned_means"]
        phi = torch.lerp(draws["phi"], draws["turned_phi"], faded(process.edge_drift, t))
        present = 1 - faded(process.vertex_drift, t * draws["vertex_pace"])
        blend = faded(process.concept_drift, t * draws["concept_pace"])[..., None]
        x = draws["noise"] + float(process.separation) * label @ means
        weights = phi * present[:, ends[0]] * present[:, ends[1]]
        return x, weights, present * draws["train"], torch.lerp(label, label.roll(1, 1), blend)

    def run(rtol, nodes):
        points, shares = np.polynomial.legendre.leggauss(nodes)
        fractions = tensor(np.append((points + 1) / 2, 1)).float()[:, None]
        shares = tensor(np.append(shares / 2, 1)).float()
        edges = torch.cat([ends + k * vertices for k in range(nodes + 1)], 1)

        def field(t, state):
            x, weights, share, y = graphs(t * fractions)
            normalised = gcn_norm(edges, weights.flatten(), vertices * (nodes + 1))
            w = state[0].detach().requires_grad_()
            outputs = functional_call(model, model.unflatten(w), (x.flatten(0, 1), *normalised))
            losses = F.cross_entropy(outputs, y.flatten(0, 1), reduction="none").view(share.shape)
            cost = shares @ ((share * losses).sum(1) / share.sum(1)) + ridge / 2 * w @ w
            return -torch.autograd.grad(cost, w)[0], cost.detach()[None]

        start, times = (tensor(initial), tensor([0.0])), tensor([0.0, process.t1])
        weights, spent = odeint(field, start, times, rtol=rtol, atol=rtol / 100, method="dopri5")
        return weights[-1].cpu().numpy(), float(spent[-1])

    return run
