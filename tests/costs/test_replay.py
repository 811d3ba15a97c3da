import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gcl_dyn as gcl
from gcl_dyn.costs import Context, Problem
from tests import dense

PROCESS = dense.drifting(times=(0, 1, 2.5, 3), interpolation="hold")
MODEL = gcl.models.SGC(3, 2, key=jax.random.key(0))


def test_a_reservoir_that_holds_everything_is_the_true_past():
    cost = gcl.Cost(memory="exponential", timescale=2.0)
    solver = gcl.Stackelberg("sgd", 5, learning_rate=0.2)
    true, replayed = (
        gcl.solve(PROCESS, MODEL, cost, solver=solver, replay=replay)
        for replay in (None, gcl.Reservoir(per_class=15))
    )
    np.testing.assert_allclose(replayed.weights, true.weights, atol=1e-12)


def test_a_small_reservoir_is_bounded_and_unbiased():
    cost = gcl.Cost()
    problem, piece, t = Problem.of(PROCESS, MODEL, (cost,)), jnp.int32(3), jnp.asarray(3.2)
    parameters = problem.parameters(problem.initial)

    def estimate(key):
        reservoir = gcl.Reservoir(per_class=3, key=key)
        memory = reservoir.empty(problem.scene(cost, t, problem.context(piece), problem.initial))
        for k in range(3):
            start, end = PROCESS.span(k)
            scene = problem.scene(cost, end, problem.context(jnp.int32(k)), problem.initial)
            memory = reservoir.absorb(memory, scene, start, end)
        assert memory.rows.copies.x.size == 6 * 3
        return problem.batch(cost, t, Context(piece, problem.seen[3], end, memory)).value(
            parameters
        )

    values = jax.jit(jax.vmap(estimate))(jax.random.split(jax.random.key(0), 4000))
    exact = jax.jit(lambda: problem.batch(cost, t, problem.context(piece)).value(parameters))()
    assert abs(values.mean() - exact) < 4 * values.std() / np.sqrt(4000) < 0.03 * exact


def test_the_value_judges_the_true_past_whatever_the_learner_remembers():
    solver = gcl.Stackelberg("sgd", 5, learning_rate=0.2)
    for options in (
        dict(replay=gcl.Reservoir(per_class=1)),
        dict(cost=gcl.Cost(memory="none"), evaluation=gcl.Cost()),
    ):
        learnt = gcl.solve(PROCESS, MODEL, solver=solver, **options)
        judged = gcl.solve(PROCESS, MODEL, gcl.Cost(), learnt.trajectory, rtol=1e-9, atol=1e-11)
        np.testing.assert_allclose(learnt.value, judged.value, rtol=1e-7)
        np.testing.assert_allclose(learnt.cost, judged.cost, rtol=1e-10)


def test_replay_without_a_memory_kernel_is_refused():
    with pytest.raises(gcl.InputError, match="never replays"):
        gcl.solve(PROCESS, MODEL, gcl.Cost(memory="none"), replay=gcl.Reservoir())
