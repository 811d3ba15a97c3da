import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import gcl_dyn as gcl
from gcl_dyn.costs import Problem
from tests import dense

COST = gcl.Cost(current=0.5, ridge=0.0)


@eqx.filter_jit
def cost_at(problem, t, cost=COST):
    batch = problem.batch(cost, t, problem.context(problem.process.piece_at(t)))
    parameters = problem.parameters(problem.initial)
    value, gradient = batch.gradient(parameters)
    return jnp.concatenate([jnp.stack([batch.value(parameters), value]), ravel_pytree(gradient)[0]])


@pytest.mark.parametrize("stored", [True, False])
def test_chunks_change_nothing(stored):
    problem = Problem.of(dense.drifting(times=(0, 1, 2, 3)), dense.small_gcn(), (COST,))
    history = dataclasses.replace(
        problem.history, chunk_size=7, stored=problem.history.stored if stored else None
    )
    assert (problem.history.chunks, history.chunks) == (1, 7)
    chunked, t = dataclasses.replace(problem, history=history), jnp.asarray(1.4)
    np.testing.assert_allclose(cost_at(chunked, t), cost_at(problem, t), atol=1e-13)


def test_classes_not_yet_seen_and_pieces_without_labels_have_no_share():
    arrays = dense.random_graphs(0, 4, outputs=3, classes=True)
    arrays["y"] = np.array([[0, 1] * 3 + [-1], [-1] * 7, [1, 0] * 3 + [1], [2] * 7])
    model = dense.small_gcn(outputs=3)
    problem = Problem.of(gcl.processes.Snapshots(np.arange(4), **arrays), model, (COST,))

    def loss(k):
        graph = {name: arrays[name][k] for name in ("x", "phi", "present")}
        graph |= dict(y=np.eye(2)[arrays["y"][k]], train=arrays["y"][k] >= 0)
        ends = arrays["senders"], arrays["receivers"]
        outputs = dense.gcn([3, 4, 3])(problem.initial, graph, ends)
        return dense.task_loss(outputs[:, :2], graph, "cross-entropy")

    assert cost_at(problem, jnp.asarray(1.5))[0] == dense.near(loss(0))
    expected = 0.5 * loss(2) + (loss(0) + 0.5 * loss(2)) / 1.5
    assert cost_at(problem, jnp.asarray(2.5))[0] == dense.near(expected)


def test_minibatches_are_unbiased_and_small():
    problem = Problem.of(dense.drifting(), dense.small_gcn(), (COST,))
    parameters = problem.parameters(problem.initial)

    @jax.jit
    def estimates():
        batch = problem.batch(COST, jnp.asarray(1.5), problem.context(jnp.int32(0)))
        draw = gcl.costs.minibatches(batch, problem.model, 2, None, jax.random.key(0))

        def one(key):
            drawn = draw(key)
            return drawn.value(parameters), (drawn.groups[0].emphasis > 0).sum()

        return batch.value(parameters), jax.vmap(one)(jax.random.split(jax.random.key(0), 4000))

    exact, (values, sizes) = estimates()
    assert sizes.max() == 2
    assert abs(values.mean() - exact) < 4 * values.std() / np.sqrt(4000) < 0.05 * exact


def test_class_incremental_tasks_equal_their_induced_subgraphs():
    arrays = dense.random_graphs(1, vertices=12, edges=40)
    labels, ends = np.arange(12) % 4, (arrays["senders"], arrays["receivers"])
    graph = gcl.graph(arrays["x"][0], *ends, labels, test=np.arange(12) >= 8)
    tasks = gcl.processes.ClassIncremental(graph, split="public")
    present = np.stack([labels < 2, labels >= 2])
    snapshots = gcl.processes.Snapshots(
        [0, 1], arrays["x"][0], labels, *ends, present=present, test=np.arange(12) >= 8
    )
    model, t = dense.small_gcn(outputs=4), jnp.asarray(1.7)
    shared, separate = (cost_at(Problem.of(p, model, (COST,)), t) for p in (tasks, snapshots))
    np.testing.assert_allclose(shared, separate, atol=1e-13)


def test_a_function_that_turns_invalid_is_refused_with_the_time():
    def path(t):
        return gcl.graph(jnp.ones((2, 3)), [0], [1], jnp.ones((2, 2)), phi=jnp.ones(1) * (1.5 - t))

    with pytest.raises(gcl.InputError, match=r"phi at t = 1\.\d+ must be finite and within"):
        gcl.solve(gcl.processes.FromFunction(path, [0, 2]), dense.small_gcn())


def test_random_draws_are_not_made_on_a_pruned_graph(monkeypatch):
    """A trace cannot prune, so a sweep's member would draw other masks than its lone run."""
    monkeypatch.setattr("gcl_dyn.costs._stack._SMALLEST_PRUNED", 1)
    process = gcl.processes.Snapshots([0, 1], **dense.random_graphs(0), train=np.arange(7) < 2)

    def pruned(policy=None, **options):
        term = gcl.GCLTerm(process, dense.small_gcn(**options), policy=policy)
        return term.problem.history.layout.blocks is not None

    assert pruned() and not pruned(dropout=0.5) and not pruned(gcl.Game(key=jax.random.key(0)))
