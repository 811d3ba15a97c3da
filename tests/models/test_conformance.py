"""What holds for every built-in model."""

import equinox as eqx
import jax
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import gcl_dyn as gcl
from gcl_dyn import graphs, models
from tests import dense
from tests.models import family
from tests.models.family import BUILDERS, EDGES, VERTICES, member, packed, random_graph, reference

every = pytest.mark.parametrize("name", BUILDERS)
seeds = given(st.integers(0, 10**6))
G = random_graph(3)
ENDS = G["senders"], G["receivers"]


@eqx.filter_jit
def outputs(model, graph):
    return model(graph)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-11, equal_nan=False)


@every
@seeds
def test_equals_dense_where_weight_0_is_no_edge(name, seed):
    g = random_graph(seed)
    close(outputs(member(name), packed(g)), reference(member(name), g))


@every
@seeds
def test_renumbering_vertices_and_edges_only_renumbers_outputs(name, seed):
    g, model, rng = random_graph(seed), member(name), np.random.default_rng(seed)
    old, order = np.append(rng.permutation(5), 5 + rng.permutation(3)), rng.permutation(EDGES)
    new = np.argsort(old)
    moved = dict(x=g["x"][old], present=g["present"][old], pairs=new[g["pairs"]])
    moved |= {field: g[field][order] for field in ("phi", "edge_x")}
    moved |= {field: new[g[field]][order] for field in ("senders", "receivers")}
    expected = np.asarray(outputs(model, packed(g)))
    close(outputs(model, packed(moved)), expected[old] if model.level == "vertex" else expected)


@every
def test_absent_vertices_and_edges_affect_nothing(name):
    model, here = member(name), G["present"] > 0
    live = here[ENDS[0]] & here[ENDS[1]] & (G["phi"] > 0)
    assert not here.all() and 0 < live.sum() < (here[ENDS[0]] & here[ENDS[1]]).sum()
    wild = dict(x=G["x"] + 1e4 * ~here[:, None], edge_x=G["edge_x"] + 1e4 * ~live[:, None])
    kept = dict(vertex=here, edge=here[G["pairs"]].all(0), graph=slice(None))[model.level]
    before, after = (np.asarray(outputs(model, packed(g)))[kept] for g in (G, G | wild))
    close(after, before)


@every
def test_sparse_features_and_no_edges_at_all(name):
    bare = G | {field: G[field][:0] for field in ("senders", "receivers", "phi", "edge_x")}
    graph = packed(bare | dict(x=scipy.sparse.csr_array(G["x"])))
    close(eqx.filter_jit(lambda model: model(graph))(member(name)), reference(member(name), bare))


@pytest.mark.parametrize("name", list(BUILDERS)[:-2])
def test_pruned_blocks_equal_the_whole_graph(name):
    # A path, so that every hop has fewer rows than columns.
    path = np.arange(VERTICES - 1)
    g = G | dict(senders=path + 1, receivers=path, present=np.ones(VERTICES))
    g |= dict(phi=G["phi"][path] + 0.3, edge_x=G["edge_x"][path])
    model, topology = member(name), graphs.Topology(g["senders"], g["receivers"], VERTICES)
    blocks = graphs.Blocks(topology, np.isin(np.arange(VERTICES), [1, 2]), model.depth)
    # The edge weights are a stack of two, which must broadcast against the shared features.
    phi = np.stack([g["phi"], 2 * g["phi"]])

    @eqx.filter_jit
    def pruned(model, x, *fields):
        hops = graphs.Wiring.of(topology, *fields).hops(model.depth, blocks)
        z = models.propagate(hops[: model.leading_hops], x[:, blocks.inputs] @ model.first_layer)
        return model.finish(z, hops[model.leading_hops :])

    actual = pruned(model, g["x"][None], phi, g["edge_x"][None], g["present"][None])
    close(actual, [reference(model, g | dict(phi=one))[1:3] for one in phi])


class Still(gcl.processes.AbstractProcess):
    topology: graphs.Topology
    data: graphs.Frame
    outline: gcl.processes.Outline = eqx.field(static=True)

    def frame(self, piece, t):
        return self.data


def still(level):
    graph = packed(G)
    topology = graphs.unpack(graph, level)[0]
    y, ones = np.random.default_rng(0).normal(size=(topology.labels, 3)), np.ones(topology.labels)
    # A plain module sees presence only through the edges, so it cannot pool by it.
    present = np.ones(VERTICES) if level == "graph" else G["present"]
    arrays = jax.device_put((G["x"], y, G["phi"], G["edge_x"], present, ones, 0 * ones, 0 * ones))
    outline = gcl.processes.Outline((0.0, 1.0), family.FEATURES, 3, False, hold=True, varying=())
    return Still(topology, graphs.Frame(*arrays), outline)


# Compiling the game is slow, so each head shares its turn with an encoder.
PLAYERS = dict(
    appnp=lambda: member("appnp"),
    sage=lambda: member("sage"),
    gat=lambda: BUILDERS["gat"](hidden=()),
    residual=lambda: BUILDERS["residual"](hidden=(4, 4)),
    mlp_pairs=lambda: models.EdgeHead(member("mlp"), 3, edge_features=2, init="zeros"),
    mpnn=lambda: BUILDERS["mpnn"](hidden=()),
    gin_graphs=lambda: models.GraphHead(member("gin"), 3, pool=["mean", "max"], init="zeros"),
)


@pytest.mark.parametrize("name", PLAYERS)
def test_the_game_s_gradient_is_that_of_a_plain_module(name):
    model = family.shaken(PLAYERS[name]())
    process, cost = still(model.level), gcl.Cost(memory="none")

    @eqx.filter_jit
    def field(model):
        term = gcl.GCLTerm(process, model, cost, gcl.Game())
        return term.vf(0.5, term.initial_state(), None).weights

    fast = field(model)
    assert np.abs(fast).max() > 0.01
    close(fast, field(dense.Opaque(model)))


@every
def test_dropout_is_there_only_if_asked_for_and_is_off_at_prediction(name):
    for off in (0, None):
        assert not models.dropouts(BUILDERS[name](dropout=off))
    model = family.shaken(BUILDERS[name](dropout=0.5))
    assert models.dropouts(model)
    # Abstractly, so as not to compile: only a model that is switched on draws random numbers.
    on = models.with_dropout(model, family.KEY)
    for one, draws in ((model, False), (on, True)):
        program = eqx.filter_make_jaxpr(lambda model: model(packed(G)))(one)[0]
        assert ("random_bits" in str(program)) == draws


@pytest.mark.parametrize("name", ["mlp", "sage", "graph"])
def test_dropout_before_a_linear_layer_is_unbiased(name):
    model = family.shaken(BUILDERS[name](dropout=0.4))
    sample = jax.jit(jax.vmap(lambda key: models.with_dropout(model, key)(packed(G))))
    draws = np.asarray(sample(jax.random.split(family.KEY, 4000)))
    assert draws.std(0).max() > 0.1
    error = np.abs(draws.mean(0) - reference(member(name), G))
    assert (error <= 4.5 * draws.std(0) / len(draws) ** 0.5 + 1e-11).all()


@every
def test_a_model_copied_into_a_wider_one_keeps_its_outputs(name):
    def grow(old, new):
        new = np.array(new)
        new[tuple(map(slice, old.shape))] = old
        return new

    wide = family.shaken(BUILDERS[name](outputs=5))
    if name == "gat":  # new outputs leave the scores alone because attention starts at 0
        wide = eqx.tree_at(lambda m: m.attention, wide, BUILDERS[name](outputs=5).attention)
    wide = jax.tree.map(grow, member(name), wide)
    close(reference(wide, G)[:, :3], outputs(member(name), packed(G)))
