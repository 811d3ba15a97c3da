"""Our models' functions, from PyG's operators. Calling those directly is quicker than its layers.

A model takes its experiment table, its weights by name, the edges, and `first`, which multiplies
the features by a matrix after `leading_hops` products with Â.
"""

import torch
import torch.nn.functional as F
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import softmax


def leading_hops(table):
    return 1 if table["kind"] in ("gcn", "residual-gcn") else table.get("hops", 0)


def _layers(table, w, first, mix, beside=None):
    """`mix(layer, h W) + b` for each layer, with a second matrix `beside` W."""
    activation, z = getattr(torch, table["activation"]), None
    for layer, (weight, bias) in enumerate(zip(w["weights"], w["biases"], strict=True)):
        weight = torch.cat([weight, w[beside][layer]], 1) if beside else weight
        z = mix(layer, activation(z) @ weight if layer else first(weight)) + bias
    return z


def gcn(table, w, edges, first):
    return _layers(table, w, first, lambda layer, z: edges.normalised(z) if layer else z)


def sgc(table, w, edges, first):
    return first(w["weight"][0]) + w["bias"][0]


def mlp(table, w, edges, first):
    return _layers(table, w, first, lambda _, z: z)


def appnp(table, w, edges, first):
    z = start = mlp(table, w, edges, first)
    for _ in range(table["steps"]):
        z = torch.lerp(edges.normalised(z), start, table["alpha"])
    return z


def graphsage(table, w, edges, first):
    def mix(_, z):
        kept, sent = z.chunk(2, 1)
        return kept + edges.sum(sent.contiguous()) / edges.divisor

    return _layers(table, w, first, mix, "neighbours")


def gin(table, w, edges, first):
    def mix(layer, z):
        return z if layer % 2 else (1 + w["epsilon"][0][layer // 2]) * z + edges.sum(z)

    return _layers(table, w, first, mix)


def gat(table, w, edges, first):
    pattern, logs = edges.looped, edges.looped_weights.log()[:, None]
    ramp = F.relu if table["activation"] == "relu" else F.softplus

    def mix(layer, z):
        heads = table["heads"] if layer < len(table["hidden"]) else 1
        p, q = ((z * side).view(len(z), heads, -1).sum(-1) for side in w["attention"][layer])
        scores = p.index_select(0, pattern.rows) + q.index_select(0, pattern.columns)
        scores = torch.lerp(scores, ramp(scores), 0.8) + logs
        shares = softmax(scores, pattern.rows, num_nodes=len(z))
        sent = z.index_select(0, pattern.columns).view(*shares.shape, -1)
        return pattern.sum((sent * shares[..., None]).flatten(1))

    return _layers(table, w, first, mix)


def mpnn(table, w, edges, first):
    def mix(layer, z):
        kept, sent = z.split([z.shape[1] - table["message_width"], table["message_width"]], 1)
        # Without edge features a message depends on its sender alone.
        messages = getattr(torch, table["activation"])(sent + w["edges"][layer])
        return kept + edges.sum(messages) @ w["updates"][layer] / edges.divisor

    return _layers(table, w, first, mix, "senders")


def residual_gcn(table, w, edges, first):
    activation, weights, biases = getattr(torch, table["activation"]), w["weights"], w["biases"]

    def unit(h):
        return h * ((h * h).sum(1, keepdim=True) + 1e-4).rsqrt()

    skipped = h = activation(first(weights[0]) + biases[0])
    start = unit(h)
    for layer in range(1, len(weights) - 1):
        new = activation(edges.normalised(h @ weights[layer]) + biases[layer])
        cosine = (start * unit(new)).sum(1, keepdim=True)
        h, skipped = (cosine - (layer + 1) / table["decay"]).exp() * new + skipped, h
    return edges.normalised(h @ weights[-1]) + biases[-1]


def graph_head(w, h, graph, edges):
    pooled = global_mean_pool(h, graph.targets["owner"], graph.outputs)
    return torch.addmm(w["perceptron.biases"][0], pooled, w["perceptron.weights"][0])


def edge_head(w, h, graph, edges):
    """It scores the training pairs only."""
    senders, receivers, edge = (
        ids if graph.train is None else ids[graph.train] for ids in graph.targets.values()
    )
    (form,), (left, right) = w["form"], w["ends"]
    sent = torch.einsum("vi,ijo->voj", h, form) + right.T
    scores = (sent.index_select(0, senders) * h.index_select(0, receivers)[:, None]).sum(-1)
    own = F.pad(edges.a.log1p(), (0, 1))[edge, None] * w["own"][0][0]
    return scores + (h @ left).index_select(0, senders) + own + w["bias"][0]


NETWORKS = {
    network.__name__.replace("_", "-"): network
    for network in (gcn, sgc, mlp, appnp, graphsage, gin, gat, mpnn, residual_gcn)
}


def training_outputs(table, w, graph, u_x=None, u_phi=None):
    edges = graph.edges if u_phi is None else graph.edges.moved(u_phi)
    encoder = {name.removeprefix("encoder."): part for name, part in w.items()}
    z = NETWORKS[table["kind"]](table, encoder, edges, lambda m: graph.first(u_x, edges, m))
    if "edge" in graph.targets:
        return edge_head(w, z.tanh(), graph, edges)
    if "owner" in graph.targets:
        z = graph_head(w, z.tanh(), graph, edges)
    return z if graph.train is None else z.index_select(0, graph.train)
