"""A graph on PyTorch's device, in each of the forms that PyG can multiply by."""

import warnings
from functools import cached_property, partial

import numpy as np
import scipy.sparse
import torch
from torch_geometric import EdgeIndex
from torch_geometric.nn import SimpleConv
from torch_geometric.utils import scatter, spmm

FORMS = ("edge_index", "CSR", "EdgeIndex")

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


def tensor(array, dtype=torch.float32):
    # torch.set_default_device would slow every operation down.
    return torch.tensor(array, dtype=dtype, device="cuda" if torch.cuda.is_available() else "cpu")


indices = partial(tensor, dtype=torch.long)


class Pattern:
    """The entries of a matrix, sorted by row once. `order` sorts their values."""

    def __init__(self, rows, columns, shape, form):
        order = np.lexsort((columns, rows))
        self.order, self.rows, self.columns = map(indices, (order, rows[order], columns[order]))
        self.starts = indices(np.searchsorted(rows[order], np.arange(shape[0] + 1)))
        self.shape, self.form, self.layer = shape, form, SimpleConv()
        self.edge_index = torch.stack([self.columns, self.rows])
        self.index = EdgeIndex(self.edge_index.flip(0), sparse_size=shape, sort_order="row")
        self.index.fill_cache_()

    def matrix(self, values):
        """The product with these sorted values. Only messages have a quick derivative in them."""
        if self.form == "edge_index" or values.requires_grad:
            return lambda h: self.layer.propagate(
                self.edge_index, x=(h, None), edge_weight=values, size=self.shape[::-1]
            )
        if self.form == "CSR":
            return partial(
                spmm, torch.sparse_csr_tensor(self.starts, self.columns, values, self.shape)
            )
        return lambda h: self.index.matmul(h, values)

    def sum(self, values):
        return scatter(values, self.rows, dim_size=self.shape[0])


class Edges:
    """Weighted edges. Each matrix is made when a model first asks for it, and then kept."""

    def __init__(self, plain, looped, a):
        self.plain, self.looped, self.a = plain, looped, a

    def moved(self, u):
        return Edges(self.plain, self.looped, self.a * u.exp())

    @cached_property
    def weights(self):
        return self.a.index_select(0, self.plain.order)

    @cached_property
    def looped_weights(self):
        loops = self.a.new_ones(self.plain.shape[0])
        return torch.cat([self.a, loops]).index_select(0, self.looped.order)

    @cached_property
    def normalised(self):
        a, pattern = self.looped_weights, self.looped
        scale = pattern.sum(a).rsqrt()
        ends = scale.index_select(0, pattern.rows) * scale.index_select(0, pattern.columns)
        return pattern.matrix(a * ends)

    @cached_property
    def sum(self):
        return self.plain.matrix(self.weights)

    @cached_property
    def divisor(self):
        degree = self.plain.sum(self.weights)[:, None]
        return degree + (1 - degree).relu() ** 3


class Graph:
    """`hops` products of the features with Â are made once, for the passes that move neither."""

    def __init__(self, form, x, ends, a, y, share, targets, hops=0):
        vertices, self.hops = x.shape[0], hops
        loops = np.hstack([ends, np.tile(np.arange(vertices), (2, 1))])
        patterns = (Pattern(r, s, (vertices, vertices), form) for s, r in (ends, loops))
        self.edges = Edges(*patterns, tensor(a))
        self.x = tensor(x.toarray() if scipy.sparse.issparse(x) else x)
        self.rows = (self.x**2).sum(1, keepdim=True)
        train = np.flatnonzero(share)
        self.train = None if len(train) == len(share) else indices(train)
        self.labels, self.share = indices(y.argmax(1)[train]), tensor(share[train])
        self.targets, self.outputs = {k: indices(v) for k, v in targets.items()}, len(y)
        self.propagated, self.sparse = self.x, None
        if scipy.sparse.issparse(x):
            entries = x.tocoo()
            pattern = Pattern(*entries.coords, x.shape, "CSR" if form == "edge_index" else form)
            self.sparse = pattern.matrix(tensor(entries.data)[pattern.order])
        else:
            for _ in range(hops):
                self.propagated = self.edges.normalised(self.propagated)

    def first(self, u_x, edges, weight):
        """`Â^hops (x + u_x) W`."""
        if u_x is None and edges is self.edges and self.sparse is None:
            return self.propagated @ weight
        if u_x is None:
            z = self.sparse(weight) if self.sparse else self.x @ weight
        else:
            z = (self.x + u_x) @ weight
        for _ in range(self.hops):
            z = edges.normalised(z)
        return z
