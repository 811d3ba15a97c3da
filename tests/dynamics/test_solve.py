import contextlib

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import quad

import gcl_dyn as gcl
from gcl_dyn.processes import DriftingSBM, FromFunction, Snapshots
from tests import dense

NO_EDGES = np.zeros(0, int)
ZERO = gcl.models.SGC(1, 1, 0, bias=False, init="zeros")


def one_vertex(target, horizon):
    """With the weight at 0, the loss is `target(t)² / 2`."""

    def path(t):
        return gcl.graph(jnp.ones((1, 1)), NO_EDGES, NO_EDGES, jnp.reshape(target(t), (1, 1)))

    return FromFunction(path, [0, horizon])


def test_the_value_meets_the_tolerance_among_100_000_weights():
    # Weight j moves towards y_j at rate 1, and only the first has anywhere to go.
    outputs = 100_000
    y = np.zeros((1, outputs))
    y[0, 0] = 3
    process = Snapshots([0, 5], np.ones((1, 1)), y, NO_EDGES, NO_EDGES)
    model = gcl.models.SGC(1, outputs, 0, bias=False, init="zeros")
    solution = gcl.solve(process, model, gcl.Cost(memory="none", ridge=0), save_at=2, rtol=1e-4)
    assert solution.value[0] == dense.near(9 / 4 * (1 - np.exp(-20)), rel=1e-4)


def test_the_value_meets_the_tolerance_over_200_timescales_and_many_oscillations():
    process = one_vertex(lambda t: jnp.sqrt(2 * (2 + jnp.sin(3 * t))), 20.0)
    cost = gcl.Cost(memory="exponential", timescale=0.1, current=0)
    solution = gcl.solve(
        process, ZERO, cost, gcl.Descent(0.0), save_at=[0, 13], rtol=1e-6, atol=1e-8
    )

    def exact(t):
        return (
            2 * (1 - np.exp(-10 * t))
            + (np.sin(3 * t) - 0.3 * np.cos(3 * t) + 0.3 * np.exp(-10 * t)) / 1.09
        )

    expected = [quad(exact, t, 20, limit=500, epsabs=1e-11)[0] for t in (0, 13)]
    np.testing.assert_allclose(solution.value, expected, rtol=1e-6)
    assert solution.cost[1] == dense.near(exact(13), rel=1e-6)
    assert len(solution.course.problem.timeline.panels.starts) > 1


def test_a_loss_that_no_quadrature_resolves_is_a_failure():
    process = one_vertex(lambda t: jnp.sin(1e5 * t), 1.0)
    with pytest.raises(gcl.SolveError, match="changes too abruptly near t = "):
        gcl.solve(
            process,
            ZERO,
            solver=gcl.Stackelberg("sgd", 1),
            quadrature=gcl.Quadrature.of(process, 6, 128),
        )


@contextlib.contextmanager
def compilations():
    seen = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("discrete", [False, True])
def test_new_keys_topologies_and_hyperparameters_do_not_recompile(discrete):
    def value(seed, knob):
        key = jax.random.key(seed)
        process = DriftingSBM(12, 2.0, features=3, classes=2, degree=3, edge_drift=knob, key=key)
        solver = (
            gcl.Stackelberg("adam", 2, learning_rate=knob / 9, batch_size=3, key=key)
            if discrete
            else None
        )
        cost, game = (
            gcl.Cost(ridge=knob / 9, current=knob),
            gcl.Game(knob, radius=knob / 9, smoothing=knob),
        )
        return float(
            np.asarray(gcl.solve(process, dense.small_gcn(seed=seed), cost, game, solver).value)[0]
        )

    with compilations() as first:
        one = value(0, 0.3)
    with compilations() as second:
        assert value(1, 0.4) != one
    assert first
    assert second == []


def test_solve_under_vmap_over_topologies_equals_lone_solves():
    def value(key):
        process = DriftingSBM(12, 2.0, features=3, classes=2, degree=3, key=key)
        return gcl.solve(process, dense.small_gcn(), save_at=3, rtol=1e-7, atol=1e-9).value

    keys = jax.random.split(jax.random.key(0), 2)
    np.testing.assert_allclose(
        jax.jit(jax.vmap(value))(keys), [value(key) for key in keys], rtol=1e-6
    )


def test_a_gradient_may_reach_the_solve_through_a_closure_alone():
    def value(a):
        process, still = one_vertex(lambda t: a * t, 1), gcl.Stackelberg("sgd", 1, learning_rate=0)
        return gcl.solve(process, ZERO, gcl.Cost(memory="none"), solver=still, throw=False).value[0]

    assert jax.grad(value)(2.0) == pytest.approx(2 / 3)  # L(0) = a² / 6


def test_a_forecast_is_of_test_data_where_there_are_any():
    """With the weight at 0, the score is the square of the split's own target."""
    x, y = np.ones((2, 1)), np.array([[1.0], [3.0]])
    process = Snapshots([0, 1], x, y, NO_EDGES, NO_EDGES, test=np.array([False, True]))
    solution = gcl.solve(process, ZERO, solver=gcl.Stackelberg("sgd", 1, learning_rate=0))
    np.testing.assert_allclose(solution.forecast(), [9, 9])
    np.testing.assert_allclose(solution.forecast("train"), [1, 1])


def test_the_solution_tells_its_story():
    arrays = dense.random_graphs(0, 3, classes=True) | dict(test=np.arange(7) >= 4)
    process = Snapshots([0, 1, 2], **arrays)
    solution = gcl.solve(process, dense.small_gcn(), solver=gcl.Stackelberg("adam", 20))
    ridge = 1e-3 / 2 * (solution.weights**2).sum(1)
    np.testing.assert_allclose(solution.cost, solution.generalisation + solution.forgetting + ridge)

    def accuracy(after, task):
        predicted = gcl.predict(solution.model(after + 1), process.graph(task)).argmax(1)
        return np.average(
            predicted == arrays["y"][task], weights=arrays["present"][task] * arrays["test"]
        )

    matrix = [[accuracy(after, task) for task in range(3)] for after in range(3)]
    np.testing.assert_allclose(solution.performance(), matrix)
    np.testing.assert_allclose(solution.scores["test"][1:], np.diagonal(matrix))
    assert f"average performance  {np.mean(matrix[-1]):.4g}" in repr(solution)
    np.testing.assert_array_equal(solution.trajectory(0.5), solution.weights[1])
    with pytest.raises(gcl.InputError, match="was not saved"):
        solution.model(0.5)


def test_unix_times_in_float32_give_the_same_value():
    with jax.enable_x64(False):
        near, far = (
            gcl.solve(
                dense.drifting(times=start + np.array([0, 1, 2.5])), dense.small_gcn(), save_at=3
            )
            for start in (0, 1.7e9)
        )
    np.testing.assert_allclose(far.value, near.value, rtol=1e-6)
    np.testing.assert_array_equal(far.to_xarray().t, 1.7e9 + np.array([0, 1.25, 2.5]))


TASKS = dense.drifting(times=(0, 1, 2), interpolation="hold")
LINEAR = gcl.models.SGC(3, 2, 0, init="zeros")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(solver=gcl.Stackelberg("sgd", 200, learning_rate=1e3)), "finite by t = 1"),
        (
            dict(solver=gcl.Stackelberg("sgd", 200, learning_rate=1.0)),
            "(diverged|finite) by t = [123]",
        ),
        (dict(solver=diffrax.Euler(), steps=3, policy=gcl.Descent(50.0)), "diverged by t = 0"),
        (dict(policy=gcl.Descent(1e5), max_steps=50), r"ran out of steps at t = 0\.0"),
    ],
)
def test_a_failed_solve_says_when_and_returns_no_numbers(options, message):
    with pytest.raises(gcl.SolveError, match=message):
        gcl.solve(TASKS, LINEAR, **options)
    solution = gcl.solve(TASKS, LINEAR, **options, throw=False)
    assert not solution.successful
    assert np.isnan(solution.value).all()
    assert np.isnan(solution.weights).all()
    assert "FAILED" in repr(solution)


def test_a_failed_solve_raises_under_jit():
    @eqx.filter_jit
    def weights(rate):
        return gcl.solve(
            TASKS, LINEAR, solver=gcl.Stackelberg("sgd", 200, learning_rate=rate)
        ).weights

    assert np.isfinite(weights(jnp.asarray(0.1))).all()
    with pytest.raises(Exception, match="The solve failed"):
        weights(jnp.asarray(1e3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(save_at=[0, 9]), "save_at has 9, but the process runs from 0 to 3"),
        (dict(save_at=[1, 0.5]), "save_at must increase"),
        (dict(solver=diffrax.Euler()), "give steps"),
        (dict(solver="tsit5"), "solver must be a Diffrax solver"),
        (dict(policy="game"), "policy must be"),
        (dict(rtol=0), "rtol must be above 0"),
        (dict(cost=gcl.Cost("cross-entropy")), "targets are real numbers"),
        (dict(policy=gcl.Optimal(), solver=gcl.Stackelberg()), "do not apply"),
    ],
)
def test_bad_arguments_are_refused_before_anything_compiles(options, message):
    with compilations() as seen, pytest.raises(gcl.InputError, match=message):
        gcl.solve(TASKS, LINEAR, **options)
    assert seen == []


def test_the_exact_optimum_checks_its_quadrature_even_without_a_memory():
    cost = gcl.Cost(memory="none", ridge=0.1)
    solution = gcl.solve(one_vertex(jnp.sin, 30.0), ZERO, cost, gcl.Optimal(), save_at=2)
    assert solution.value[0] == dense.near(0.05 / 1.1 * (15 - np.sin(60) / 4), rel=1e-4)


def test_years_work_as_times_in_float32_and_are_not_mistaken_for_the_process_s_own():
    with jax.enable_x64(False):
        processes = [dense.drifting(times=start + np.arange(25)) for start in (0, 1990)]
        near, far = (
            gcl.solve(p, gcl.models.SGC(3, 2, 0, init="zeros"), solver=gcl.Stackelberg("sgd", 1))
            for p in processes
        )
    np.testing.assert_allclose(far.value, near.value, rtol=1e-6)
    with pytest.raises(gcl.InputError, match="counted from the data's time 1990"):
        processes[1].graph(1995)
    with pytest.raises(gcl.InputError, match="runs from 0 to 24"):
        far.trajectory(1995)


def test_a_step_learns_from_labels_that_fade_out_at_its_end():
    y = np.array([1, np.nan]).reshape(2, 1, 1)
    process = Snapshots([0, 1], np.ones((1, 1)), y, NO_EDGES, NO_EDGES, interpolation="linear")
    solver = gcl.Stackelberg("sgd", 1, learning_rate=0.5)
    solution = gcl.solve(process, ZERO, gcl.Cost(memory="none", ridge=0), solver=solver)
    np.testing.assert_allclose([solution.weights[1, 0], solution.cost[1]], [0.5, 0.125])


def test_a_class_that_arrives_late_in_a_piece_is_seen_on_it():
    def path(t):
        present = jnp.stack([1.0, jnp.clip(t - 9.5, 0, 1)])
        return gcl.graph(jnp.ones((2, 1)), NO_EDGES, NO_EDGES, np.arange(2), present=present)

    assert FromFunction(path, [0, 10], classes=2).classes_in(0).all()


def test_a_given_trajectory_s_jump_is_saved_with_its_term():
    path = gcl.Trajectory(lambda t: jnp.where(t < 0.437, 0.0, 0.5).reshape(1), [0, 0.437, 1])
    cost = gcl.Cost(memory="none", ridge=0)
    solution = gcl.solve(one_vertex(jnp.ones_like, 1.0), ZERO, cost, path, save_at=2, terms=True)
    np.testing.assert_allclose(solution.terms["jump_weights"], [0, -0.25 * 0.563, 0], atol=1e-9)


def test_what_could_only_give_a_misleading_answer_is_refused():
    smooth = one_vertex(jnp.sin, 2.0)
    with pytest.raises(gcl.InputError, match="changes between steps"):
        gcl.solve(smooth, ZERO, replay=gcl.Reservoir())
    with pytest.raises(gcl.InputError, match="quadrature must be made for this process"):
        gcl.solve(smooth, ZERO, quadrature=gcl.Quadrature.of(one_vertex(jnp.sin, 3.0)))
    with pytest.raises(gcl.InputError, match="No target ever has a training label"):
        gcl.solve(one_vertex(lambda t: t * jnp.nan, 1.0), ZERO)
