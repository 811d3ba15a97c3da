import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gcl_dyn as gcl
from gcl_dyn._stepping import step_through
from gcl_dyn.processes._ode import Orbit
from tests import dense

Y0 = np.array([1.0, -2.0])
TERM = diffrax.ODETerm(lambda t, y, rate: -rate * y * (1 + jnp.abs(t - 1)))
PID = diffrax.PIDController(1e-7, 1e-9)


def exact(t, start, rate=0.7):
    def integral(t):
        return t + (t - 1) * np.abs(t - 1) / 2

    return np.exp(-rate * (integral(np.asarray(t)) - integral(start)))[..., None] * Y0[None]


def controller():
    return diffrax.ClipStepSizeController(PID, step_ts=jnp.ones(1))


@eqx.filter_jit
def ours(span, rate=0.7, solver=None, **options):
    start, end = span
    saves, solver = start + (end - start) * jnp.arange(5) / 4, solver or diffrax.Tsit5()
    arguments = (start, end), (end - start) / 16, jnp.asarray(Y0), rate
    return step_through(TERM, solver, controller(), *arguments, saves=saves, **options)


@eqx.filter_jit
def theirs(span, solver):
    options = dict(stepsize_controller=controller(), saveat=diffrax.SaveAt(t1=True))
    return diffrax.diffeqsolve(TERM, solver, *span, (span[1] - span[0]) / 16, Y0, 0.7, **options)


@pytest.mark.parametrize("solver", [diffrax.Tsit5(), diffrax.Kvaerno3()], ids=["tsit5", "kvaerno3"])
@pytest.mark.parametrize("span", [(0.0, 3.0), (2.0, -0.5)])
def test_it_takes_the_steps_of_diffeqsolve_either_way(solver, span):
    found, known = ours(np.array(span), solver=solver, dense=True), theirs(np.array(span), solver)
    assert found.finished
    assert found.t == span[1]
    assert found.steps == known.stats["num_steps"]
    np.testing.assert_allclose(found.y, known.ys[0], rtol=1e-12)
    np.testing.assert_allclose(found.saved, exact(np.linspace(*span, 5), span[0]), rtol=1e-4)
    times = np.linspace(*span, 23)
    between = jax.jit(jax.vmap(type(found.interpolation).evaluate, (None, 0)))
    np.testing.assert_allclose(between(found.interpolation, times), exact(times, span[0]), 1e-4)


def test_an_empty_span_saves_its_start():
    found = ours(np.array([2.0, 2.0]), solver=diffrax.Tsit5(), dense=True)
    assert found.finished
    assert found.steps == 0
    np.testing.assert_array_equal([*found.saved, found.y], [Y0] * 6)


def test_a_member_that_runs_out_of_steps_spoils_no_other():
    rates = np.array([0.7, 1e4, np.nan])
    found = jax.vmap(lambda rate: ours(np.array([0.0, 3.0]), rate, max_steps=64))(rates)
    assert found.finished.tolist() == [True, False, False]
    assert found.steps.tolist()[1:] == [64, 64]
    assert 0 == found.t[2] < found.t[1] < 0.1
    assert np.isinf(found.saved[1:, 1:]).all()
    np.testing.assert_allclose(found.saved[0], exact(np.linspace(0, 3, 5), 0), rtol=1e-5)


@pytest.mark.parametrize(
    ("adjoint", "derivative"),
    [
        (diffrax.RecursiveCheckpointAdjoint(3), jax.grad),
        (diffrax.ForwardMode(), jax.jacfwd),
        (diffrax.DirectAdjoint(), lambda f: jax.jacfwd(jax.grad(f))),
    ],
    ids=["reverse", "forward", "both"],
)
def test_each_adjoint_differentiates_the_end_the_saves_and_the_interpolation(adjoint, derivative):
    def total(rate):
        found = ours(np.array([1.0, 1.5]), rate, dense=True, max_steps=16, adjoint=adjoint)
        return found.y[0] + found.saved[2, 0] + found.interpolation.evaluate(jnp.asarray(1.1))[0]

    spans = np.array([0.5, 0.25, 0.1])
    exponents = spans + spans**2 / 2
    order = 2 if isinstance(adjoint, diffrax.DirectAdjoint) else 1
    expected = ((-exponents) ** order * np.exp(-0.7 * exponents)).sum()
    assert jax.jit(derivative(total))(0.7) == pytest.approx(expected, rel=1e-4)


def test_a_traced_orbit_that_blows_up_is_nan_and_spoils_no_other():
    def end(initial):
        return Orbit(lambda piece, t, y: y**2, initial, (0.0, 1.0))(0, jnp.ones(()))

    ends = jax.jit(jax.vmap(end))(np.array([[[0.2]], [[5.0]]]))
    np.testing.assert_allclose(ends.ravel(), [0.25, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(adjoint=diffrax.BacksolveAdjoint()), "adjoint must be one of .*ForwardMode"),
        (dict(solver=diffrax.KenCarp3()), "KenCarp3 is for split or noisy equations"),
    ],
)
def test_solve_refuses_what_the_loop_cannot_drive(options, message):
    with pytest.raises(gcl.InputError, match=message):
        gcl.solve(dense.drifting(), dense.small_gcn(), **options)
