"""`GCLTerm` and `ValueTerm` under plain Diffrax."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optimistix
import pytest
import scipy.linalg

import gcl_dyn as gcl
from gcl_dyn.processes import FromFunction, Snapshots
from tests import dense

STILL = {name: a[0] if a.ndim > 1 else a for name, a in dense.random_graphs(0).items()}
LINEAR = gcl.models.SGC(3, 2, 1, bias=False, key=jax.random.key(0))


def still_term(rate=1.0):
    """On a graph that stands still from 0 to 2, where J is twice the loss plus the ridge."""
    return gcl.GCLTerm(Snapshots([0, 1], **STILL), LINEAR, gcl.Cost(ridge=0.1), gcl.Descent(rate))


def closed_form(t, rate=1.0):
    """The weights and the cost spent."""
    design = (
        np.asarray(
            dense.adjacency(STILL["senders"], STILL["receivers"], STILL["phi"], STILL["present"])
        )
        @ STILL["x"]
    )
    share = 2 * STILL["present"][:, None] / STILL["present"].sum()
    curvature = design.T @ (share * design) + 0.1 * np.eye(3)
    best = np.linalg.solve(curvature, design.T @ (share * STILL["y"]))
    least = (share * (design @ best - STILL["y"]) ** 2).sum() / 2 + 0.05 * (best**2).sum()
    first = np.asarray(LINEAR.weight) - best
    now = scipy.linalg.expm(-rate * t * curvature) @ first
    return (best + now).ravel(), least * t + ((first**2).sum() - (now**2).sum()) / (4 * rate)


def run(term, solver=None, end=2.0, **options):
    options.setdefault("stepsize_controller", term.controller(1e-9, 1e-11))
    solver = diffrax.Tsit5() if solver is None else solver
    return diffrax.diffeqsolve(term, solver, 0.0, end, 0.01, term.initial_state(), **options)


@pytest.mark.parametrize(
    ("solver", "order"), [(diffrax.Euler(), 1), (diffrax.Heun(), 2), (diffrax.Tsit5(), 5)]
)
def test_measured_order(solver, order):
    term = still_term()

    def error(steps):
        ys = diffrax.diffeqsolve(
            term, solver, 0.0, 2.0, jnp.asarray(2 / steps), term.initial_state()
        ).ys
        return np.abs(np.append(ys.weights[0], ys.spent) - np.append(*closed_form(2.0))).max()

    assert order - 0.2 < np.log2(error(64) / error(128)) < order + 0.8


@pytest.mark.parametrize("solver", [diffrax.Dopri8(), diffrax.Kvaerno5()])
def test_saves_and_dense_output(solver):
    solution = run(still_term(), solver, saveat=diffrax.SaveAt(ts=[0.3, 2.0], dense=True))
    for state, t in (
        (jax.tree.map(lambda a: a[0], solution.ys), 0.3),
        (solution.evaluate(1.3), 1.3),
    ):
        np.testing.assert_allclose(np.append(*state), np.append(*closed_form(t)), atol=1e-6)


def test_an_event_stops_at_a_budget():
    event = diffrax.Event(lambda t, y, args, **_: y.spent - 1, optimistix.Newton(1e-10, 1e-10))
    solution = run(still_term(), event=event)
    assert solution.result == diffrax.RESULTS.event_occurred
    assert closed_form(float(solution.ts[0]))[1] == dense.near(1, abs=1e-7)


def test_vmap_over_a_hyperparameter():
    rates = np.array([0.5, 2.0])
    spent = jax.jit(jax.vmap(lambda rate: run(still_term(rate)).ys.spent[0]))(rates)
    np.testing.assert_allclose(spent, [closed_form(2.0, rate)[1] for rate in rates], rtol=1e-7)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_derivatives_in_weights_hyperparameters_and_process(mode):
    def path(speed, t):
        x = STILL["x"] * jnp.cos(speed * t)
        return gcl.graph(
            x, STILL["senders"], STILL["receivers"], STILL["y"], phi=STILL["phi"] * (1 + speed * t)
        )

    @jax.jit
    def spent(knobs):
        scale, rate, radius, timescale, speed = knobs
        term = gcl.GCLTerm(
            FromFunction(eqx.Partial(path, speed), [0, 2]),
            jax.tree.map(lambda w: scale * w, LINEAR),
            gcl.Cost(memory="exponential", timescale=timescale),
            gcl.Game(rate, radius=radius, moves=["features"]),
        )
        adjoint = (
            diffrax.ForwardMode() if mode == "forward" else diffrax.RecursiveCheckpointAdjoint()
        )
        return run(term, adjoint=adjoint).ys.spent[0]

    knobs = np.array([1.0, 1.5, 0.3, 0.7, 0.4])
    gradient = jax.jit((jax.jacfwd if mode == "forward" else jax.grad)(spent))(knobs)
    expected = [(spent(knobs + h) - spent(knobs - h)) / 2e-4 for h in 1e-4 * np.eye(5)]
    assert np.abs(expected).min() > 1e-3
    np.testing.assert_allclose(gradient, expected, rtol=1e-4)


def test_brownian_noise_spreads_the_weights_and_not_the_cost():
    term = still_term(rate=0.0)

    def end(key):
        terms = diffrax.MultiTerm(term, term.noise(0.5, key))
        return diffrax.diffeqsolve(terms, diffrax.Heun(), 0.0, 2.0, 0.1, term.initial_state()).ys

    ends = jax.jit(jax.vmap(end))(jax.random.split(jax.random.key(0), 400))
    assert np.var(
        np.asarray(ends.weights) - np.asarray(term.initial_state().weights)
    ) == dense.near(0.5, rel=0.1)
    assert ends.spent.min() > 0


def test_by_hand_across_jumps_and_value_term_along_the_flow():
    process, model = dense.drifting(times=(0, 0.7, 1.5), interpolation="hold"), dense.small_gcn()
    cost, times = gcl.Cost(memory="window", timescale=0.5), np.array([0.0, 0.9, 2.0])
    solution = gcl.solve(process, model, cost, save_at=times, rtol=1e-9, atol=1e-11)
    spent = run(gcl.GCLTerm(process, model, cost), end=process.t1).ys.spent[0]
    assert spent == dense.near(solution.value[0], rel=1e-7)

    term = gcl.ValueTerm(process, model, cost, solution.trajectory)
    options = dict(
        saveat=diffrax.SaveAt(ts=times[::-1]), stepsize_controller=term.controller(1e-9, 1e-11)
    )
    values = diffrax.diffeqsolve(
        term, diffrax.Tsit5(), process.t1, 0.0, None, term.terminal_state(), **options
    )
    np.testing.assert_allclose(values.ys[::-1], solution.value, rtol=1e-7)


def test_value_term_carries_costates_along_a_function_of_time():
    process, cost = Snapshots([0, 1], **STILL), gcl.Cost(ridge=0.1)
    first, last = np.asarray(LINEAR.weight).ravel(), closed_form(2.0)[0]

    def value(shift, costates=False):
        path = eqx.Partial(lambda shift, t: first + shift + t / 2 * (last - first), shift)
        term = gcl.ValueTerm(process, LINEAR, cost, path, effort=0.3)
        term = term.with_costates() if costates else term
        options = dict(stepsize_controller=term.controller(1e-10, 1e-12))
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), 2.0, 0.0, -0.1, term.terminal_state(), **options
        ).ys

    state, step = value(jnp.zeros(6), costates=True), 1e-3 * jnp.arange(6.0)
    assert state.value[0] == dense.near(value(jnp.zeros(6))[0], rel=1e-9)
    assert state.weights[0] @ step == dense.near((value(step) - value(-step))[0] / 2, rel=1e-6)


def test_float32_weights_stay_float32_under_x64():
    model = jax.tree.map(lambda w: w.astype("float32"), LINEAR)
    solution = gcl.solve(dense.drifting(), model, policy=gcl.Game(), save_at=3, terms=True)
    series = solution.weights, solution.value, solution.terms["value_rate"]
    assert {array.dtype for array in series} == {np.dtype("float32")}


def test_the_quadrature_error_falls_with_the_nodes():
    def error(nodes):
        process = dense.drifting()
        term = gcl.GCLTerm(process, LINEAR, quadrature=gcl.Quadrature.of(process, nodes))
        return eqx.filter_jit(gcl.GCLTerm.quadrature_error)(term, term.initial_state().weights)[0]

    assert error(16) < 1e-8 < error(4)
