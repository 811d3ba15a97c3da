"""What is particular to one model or head."""

import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
import scipy.sparse

import gcl_dyn as gcl
from gcl_dyn import models
from tests.models.family import (
    BUILDERS,
    KEY,
    encoder,
    member,
    packed,
    random_graph,
    reference,
    shaken,
)

G = random_graph(3)


@eqx.filter_jit
@eqx.filter_value_and_grad
def total_and_gradients(free):
    model, fields = free
    return model(packed(G | fields)).sum()


def differentiated(model, **changes):
    fields = {name: changes.get(name, G[name]) for name in ("x", "phi", "present")}
    value, gradients = total_and_gradients((model, fields))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    np.testing.assert_allclose(value, reference(model, G | changes).sum(), rtol=1e-9)
    return gradients[1]


@pytest.mark.parametrize("name", ["gat", "sage"])
@pytest.mark.parametrize("scale", [0, 1])
def test_the_derivative_in_a_weight_of_0_is_the_one_sided_difference(name, scale):
    model, phi, step = member(name), scale * G["phi"], 1e-7
    assert (phi == 0).any()

    def total(phi):
        return reference(model, G | dict(phi=phi)).sum()

    expected = [(total(phi + step * unit) - total(phi)) / step for unit in np.eye(len(phi))]
    np.testing.assert_allclose(differentiated(model, phi=phi)["phi"], expected, 1e-3, 1e-5)


def test_attention_survives_huge_scores():
    attention = tuple(1e4 * a for a in member("gat").attention)
    differentiated(eqx.tree_at(lambda model: model.attention, member("gat"), attention))


def test_graphs_with_nothing_present_have_finite_gradients():
    differentiated(member("graph"), present=0 * G["present"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mlp", dict(hops=0)),
        ("mpnn", dict(aggregate="sum", hidden=())),
        ("graph", dict(hidden=[5])),
        ("edge", dict(symmetric=True)),
    ],
)
def test_options_equal_dense(name, options):
    model = shaken(BUILDERS[name](**options))
    actual = eqx.filter_jit(lambda model: model(packed(G)))(model)
    np.testing.assert_allclose(actual, reference(model, G), atol=1e-11)


def test_a_wide_embedding_is_scored_in_full():
    model = shaken(models.EdgeHead(encoder(models.GCN, 40, ()), 1, edge_features=2, init="zeros"))
    actual = eqx.filter_jit(lambda model: model(packed(G)))(model)
    np.testing.assert_allclose(actual, reference(model, G), atol=1e-11)


def test_predict_finds_the_edges_of_pairs():
    model, graph = member("edge"), packed(G)._replace(globals=None)
    predicted = eqx.filter_jit(lambda m: (gcl.predict(m, graph, G["pairs"]), gcl.predict(m, graph)))
    named, own = predicted(model)
    np.testing.assert_allclose(named, reference(model, G), atol=1e-11)
    np.testing.assert_allclose(own, named[: len(G["phi"])], atol=1e-11)


def two_graphs():
    graphs = []
    for start, end in ((0, 5), (5, 8)):
        own = (G["senders"] >= start) & (G["senders"] < end)
        x, present, y = G["x"][start:end], G["present"][start:end], np.zeros(end - start, int)
        x = scipy.sparse.csr_array(x) if start else x
        ends = G["senders"][own] - start, G["receivers"][own] - start
        graphs.append(gcl.graph(x, *ends, y, phi=G["phi"][own], present=present))
    return graphs


def test_predict_on_a_list_of_graphs():
    graphs = two_graphs()
    actual = eqx.filter_jit(lambda model: gcl.predict(model, graphs))(member("graph"))
    np.testing.assert_allclose(actual, reference(member("graph"), G)[[0, 2]], atol=1e-11)


class JraphSum(eqx.Module):
    weight: jax.Array

    def __call__(self, graph):
        network = jraph.GraphNetwork(None, None, lambda nodes, edges, _: nodes @ self.weight)
        return network(graph)


def test_a_jraph_network_that_returns_globals_predicts_for_graphs():
    graphs, weight = two_graphs(), np.random.default_rng(0).normal(size=(20, 3))
    expected = np.stack([G["x"][:5].sum(0), G["x"][5:].sum(0)]) @ weight
    for some in (graphs, graphs[:1]):
        predicted = eqx.filter_jit(lambda model, some=some: gcl.predict(model, some))
        np.testing.assert_allclose(predicted(JraphSum(jnp.array(weight))), expected[: len(some)])


@pytest.mark.parametrize("name", BUILDERS)
def test_single_precision_stays_single(name):
    model, graph = jax.tree.map(
        lambda a: np.asarray(a, "float32") if a.dtype.kind == "f" else a,
        (BUILDERS[name](dropout=0.2), packed(G)),
    )
    assert eqx.filter_eval_shape(models.with_dropout(model, KEY), graph).dtype == "float32"


def test_settings_are_neither_trained_nor_compiled_in():
    for name, setting in (("appnp", "alpha"), ("residual", "decay"), ("gcn", "dropout")):
        first, second = (BUILDERS[name](**{setting: value}) for value in (0.2, 0.4))
        assert jax.tree.structure(first) == jax.tree.structure(second)
        assert not eqx.tree_equal(first, second)
        assert eqx.tree_equal(*(eqx.filter(m, eqx.is_inexact_array) for m in (first, second)))


def test_one_key_gives_each_part_its_own_weights():
    head = models.GraphHead(models.GraphSAGE(4, [], 4, key=KEY), 4, key=KEY)
    parts = head.perceptron.weights, head.encoder.weights, head.encoder.neighbours
    assert len(np.unique(parts)) == 3 * 16


def test_smooth_and_linear_are_declared():
    for name, build in BUILDERS.items():
        assert build().smooth == (name != "graph") and not build().linear
        assert not build(activation="relu").smooth
    for name in ("gcn", "mlp", "appnp", "gin", "sage", "gat", "mpnn"):
        shallow = BUILDERS[name](hidden=(), activation="relu", dropout=0.5)
        assert shallow.smooth == (name not in ("gat", "mpnn")) and not models.dropouts(shallow)
        assert shallow.linear == (name in ("gcn", "mlp"))
    assert not models.EdgeHead(encoder(models.GCN, activation="relu"), 1, init="zeros").smooth


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: BUILDERS["gat"](heads=3), "heads must divide"),
        (lambda: BUILDERS["residual"](hidden=[4, 5]), "equal widths"),
        (lambda: BUILDERS["residual"](decay=0), "decay must be above 0"),
        (lambda: BUILDERS["appnp"](alpha=1.5), "alpha must be between 0 and 1"),
        (lambda: BUILDERS["gin"](dropout=1), "dropout must be between"),
        (lambda: BUILDERS["gin"](hidden=4), "hidden must be a list"),
        (lambda: models.GraphHead(member("gcn"), 2, pool=[], key=KEY), "pool must be one of"),
        (lambda: models.GraphHead(member("edge"), 2, key=KEY), "encoder must be"),
        (lambda: models.EdgeHead(JraphSum(None), 2, key=KEY), "encoder must be"),
        (lambda: models.EdgeHead(member("gcn"), 2), "needs a key"),
        (lambda: gcl.predict(member("gcn"), packed(G), G["pairs"]), "needs a model of edges"),
        (lambda: gcl.predict(member("graph"), []), "list of at least one"),
        (
            lambda: eqx.filter_eval_shape(
                member("mpnn"), packed(G | dict(edge_x=np.ones((14, 3))))
            ),
            "edge_features=2, but the graph has 3",
        ),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(gcl.InputError, match=message):
        build()
