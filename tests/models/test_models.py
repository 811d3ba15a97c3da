import equinox as eqx
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import gcl_dyn as gcl
from tests import dense

ARRAYS = dense.random_graphs(0)
ENDS = ARRAYS["senders"], ARRAYS["receivers"]
FIRST = {name: ARRAYS[name][0] for name in ("x", "y", "phi", "present")}
GRAPH = gcl.graph(senders=ENDS[0], receivers=ENDS[1], **FIRST)


def test_gcn_equals_dense():
    model = gcl.models.GCN(3, [5, 4], 2, key=jax.random.key(0))
    flat, unflatten = ravel_pytree(model)
    flat = flat + 0.1  # so that the biases count
    expected = dense.gcn([3, 5, 4, 2])(flat, FIRST, ENDS)
    np.testing.assert_allclose(eqx.filter_jit(unflatten(flat))(GRAPH), expected, atol=1e-13)


@pytest.mark.parametrize("hops", [0, 3])
def test_sgc_equals_dense(hops):
    model = gcl.models.SGC(3, 2, hops, key=jax.random.key(0))
    power = np.linalg.matrix_power(dense.adjacency(*ENDS, FIRST["phi"], FIRST["present"]), hops)
    np.testing.assert_allclose(
        gcl.predict(model, GRAPH), power @ FIRST["x"] @ model.weight, atol=1e-13
    )


class JraphSGC(eqx.Module):
    weight: jax.Array

    def __call__(self, graph):
        weights = graph.edges[:, 0]
        degree = 1 + jraph.segment_sum(weights, graph.receivers, len(graph.nodes))
        scale = degree[:, None] ** -0.5
        network = jraph.GraphNetwork(
            update_edge_fn=lambda edges, sent, received, _: edges * sent,
            update_node_fn=lambda nodes, sent, received, _: scale * (nodes + received),
        )
        return network(graph._replace(nodes=scale * graph.nodes @ self.weight))


def test_a_jraph_network_gives_the_fast_path_s_solution():
    process, model = dense.drifting(), gcl.models.SGC(3, 2, 1, bias=False, key=jax.random.key(1))
    options = dict(policy=gcl.Game(), solver=gcl.Stackelberg("sgd", 5, learning_rate=0.2), steps=2)
    fast, plain = (gcl.solve(process, m, **options) for m in (model, JraphSGC(model.weight)))
    np.testing.assert_allclose(plain.weights, fast.weights, atol=1e-12)
    np.testing.assert_allclose(plain.value, fast.value, atol=1e-12)
    assert isinstance(plain.model(), JraphSGC)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: gcl.models.SGC(4, 2, init="zeros"), "takes 4 features, but the process has 3"),
        (lambda: gcl.models.SGC(3, 5, init="zeros"), r"outputs of shape \(7, 2\)"),
        (lambda: JraphSGC(jnp.ones((4, 2))), "fails on a graph"),
        (lambda: JraphSGC(jnp.full((3, 2), jnp.nan)), "initial weights must be finite"),
        (lambda: gcl.models.GCN(3, 8, 2), "hidden must be a list"),
        (lambda: gcl.models.GCN(3, [8], 2), "needs a key"),
        (lambda: gcl.models.GCN(3, [8], 2, activation="ReLU"), "activation must be one of"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(model, message):
    with pytest.raises(gcl.InputError, match=message):
        gcl.solve(dense.drifting(), model())
