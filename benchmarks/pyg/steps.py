"""Adam steps of descent or of the game, on a `hold` process with unit pieces.

Graphs are normalised and collated before the clock starts, and neither L nor a score is computed.
Our side does all that within its time.
"""

import itertools
from functools import partial

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch.func import functional_call
from torch_geometric.nn import GCNConv

from ..harness import Work
from ..peers import game
from .graphs import FORMS, Graph, indices, tensor
from .models import leading_hops, training_outputs


def grad(function, argnums=0):
    """`jax.grad`'s calling convention, on PyTorch's ordinary autograd."""

    def gradient(*arguments):
        leaves = [argument.detach().requires_grad_() for argument in arguments]
        found = torch.autograd.grad(function(*leaves), leaves, materialize_grads=True)
        return found[0] if argnums == 0 else found

    return gradient


def _work(experiment, weights, stages, fused=True, answer=None):
    """Each stage is the gradients to take in turn on one piece."""
    solver = experiment["solver"]
    initial = tensor(np.concatenate([part.ravel() for part in weights.values()]))

    def run(steps):
        w = initial.clone()
        optimizer = torch.optim.Adam([w], solver["learning_rate"], fused=fused)
        for stage in stages:
            for gradient in itertools.islice(itertools.cycle(stage), steps):
                w.grad = gradient(w)
                optimizer.step()
        return dict(weights=w.cpu().numpy())  # the copy waits for the device

    def work(steps):
        return Work(partial(run, steps), answer or dict, steps * len(stages))

    return work(solver["descent_steps"])._replace(
        sample=work(max(solver["descent_steps"] // 10, 2))
    )


def _gradient(policy, cost, x, a, labels, leader):
    if policy["kind"] == "descent":
        return grad(cost)
    rows, zeros = (x * x).sum(1, keepdim=True), (torch.zeros_like(x), torch.zeros_like(a))
    return partial(leader, grad, cost, game.settings(policy), rows, labels, zeros)


def as_a_user(experiment, frames, ends, weights, **_):
    """Two `GCNConv` layers on dense features and `edge_index`, and a pass for each gradient."""
    (frame,), ridge = frames, experiment["cost"]["ridge"]
    x, edges, train = tensor(frame["x"].toarray()), indices(ends), np.flatnonzero(frame["mass"])
    train, labels = indices(train), indices(frame["y"].argmax(1)[train])
    shapes = [part.shape for part in weights.values()]
    layers = [GCNConv(*shape) for shape in shapes[:2]]

    def cost(w, u_x=None, u_phi=None):
        parts = w.split([part.size for part in weights.values()])
        h, a = x if u_x is None else x + u_x, None if u_phi is None else u_phi.exp()
        for i, layer in enumerate(layers):
            named = {"lin.weight": parts[i].view(shapes[i]).T, "bias": parts[2 + i]}
            h = functional_call(layer, named, (h.relu() if i else h, edges, a))
        return F.cross_entropy(h[train], labels) + ridge / 2 * w @ w

    gradient = _gradient(
        experiment["policy"], cost, x, tensor(frame["a"]), len(train), game.unshared
    )
    return _work(experiment, weights, [[gradient]], fused=False)


def at_its_best(experiment, frames, ends, targets, weights, forms=FORMS, **_):
    """Cached matrices, sparse or propagated features, a shared first pass, and fused Adam."""
    table, size = experiment["model"], experiment["solver"]["batch_size"]
    sizes, ridge = [part.size for part in weights.values()], experiment["cost"]["ridge"]

    def cost(graph, w, u_x=None, u_phi=None):
        named = {}
        for (name, like), part in zip(weights.items(), w.split(sizes), strict=True):
            named.setdefault(name.partition("[")[0], []).append(part.view(like.shape))
        outputs = training_outputs(table, named, graph, u_x, u_phi)
        losses = F.cross_entropy(outputs, graph.labels, reduction="none")
        return graph.share @ losses + ridge / 2 * (w @ w)

    def form_of(form):
        def prepared(arrays):
            return Graph(form, **arrays, hops=leading_hops(table))

        def gradient(arrays):
            graph = prepared(arrays)
            about = graph.x, graph.edges.a, len(graph.labels), game.shared
            return _gradient(experiment["policy"], partial(cost, graph), *about)

        pasts = [
            _past(experiment["cost"], frames[: k + 1], ends, targets) for k in range(len(frames))
        ]
        if size is None:
            return _work(experiment, weights, [[gradient(past)] for past in pasts])

        def answer(found):  # the two sides draw different minibatches, so weights cannot agree
            return dict(cost=float(cost(prepared(pasts[-1]), tensor(found["weights"]))))

        stages = [list(map(gradient, _minibatches(size, **past))) for past in pasts]
        return _work(experiment, weights, stages, answer=answer)

    return {form: form_of(form) for form in forms}


def _past(cost, frames, ends, targets):
    """The graphs that J weighs at the end of the last frame, side by side as one graph."""
    ages, scale = np.arange(len(frames))[::-1], cost["timescale"]
    kernel = dict(
        none=0 * ages,
        integral=1 + 0 * ages,
        mean=np.full(len(ages), 1 / len(ages)),
        exponential=np.exp(-ages / scale) * -np.expm1(-1 / scale),
        window=np.clip(scale - ages, 0, 1) / scale,
    )[cost["memory"]] + cost["current"] * (ages == 0)
    kept = [frame | dict(k=k) for frame, k in zip(frames, kernel, strict=True) if k > 0]
    vertices, sparse = kept[0]["x"].shape[0], scipy.sparse.issparse(kept[0]["x"])
    return dict(
        x=(scipy.sparse.vstack if sparse else np.vstack)([f["x"] for f in kept]),
        ends=np.hstack([ends[:, f["a"] > 0] + i * vertices for i, f in enumerate(kept)]),
        a=np.hstack([f["a"][f["a"] > 0] for f in kept]),
        y=np.vstack([f["y"] for f in kept]),
        share=np.hstack([f["k"] * f["mass"] / f["mass"].sum() for f in kept]),
        targets=targets | _renumbered(targets, kept[-1]["a"] > 0),
    )


def _renumbered(targets, kept):
    """Each pair's own edge, once the edges without weight are gone."""
    places = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
    return dict(edge=places[targets["edge"]]) if "edge" in targets else {}


def _minibatches(size, x, ends, a, y, share, targets):
    """One shuffled epoch of whole graphs."""
    order, owner = np.random.default_rng(0).permutation(np.flatnonzero(share)), targets["owner"]
    for start in range(0, len(order) - size + 1, size):
        graphs = np.sort(order[start : start + size])
        inside = np.isin(owner, graphs)
        edges, owners = inside[ends[0]], dict(owner=np.searchsorted(graphs, owner[inside]))
        yield dict(
            x=x[inside],
            ends=(np.cumsum(inside) - 1)[ends[:, edges]],
            a=a[edges],
            y=y[graphs],
            share=np.full(size, share.sum() / size),
            targets=owners,
        )
