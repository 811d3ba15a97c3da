import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

import gcl_dyn as gcl
from gcl_dyn.costs import Timeline
from tests import dense

CUTS = np.array([1.0, 1.01, 2.5, 4.0])
PANELS = gcl.Quadrature.between(CUTS, np.arange(3), 16)
TIMELINE = Timeline(PANELS, jnp.ones(3, bool))
MEMORIES = ["integral", "mean", "exponential", "window", "none"]
weights, accrued = eqx.filter_jit(Timeline.weights), eqx.filter_jit(Timeline.accrued)


def loss(s):
    return 2 + np.sin(2 * s) + (s > 2.5)


def exact(memory, timescale, t):
    kernel = dict(
        integral=lambda s: 1,
        mean=lambda s: 1 / (t - 1),
        exponential=lambda s: np.exp((s - t) / timescale) / timescale,
        window=lambda s: 1 / timescale,
        none=lambda s: 0,
    )[memory]
    start = max(1, t - dict(window=1, exponential=50).get(memory, np.inf) * timescale)
    return 0.5 * loss(t) + integral(lambda s: kernel(s) * loss(s), start, t, CUTS)


def integral(function, start, end, kinks):
    inside = [kink for kink in kinks if start < kink < end] or None
    return quad(function, start, end, points=inside, epsabs=1e-12, epsrel=1e-12, limit=200)[0]


@pytest.mark.parametrize("memory", MEMORIES)
@given(t=st.floats(1.001, 4).filter(lambda t: t != 2.5), timescale=st.floats(1e-3, 100))
def test_weights_integrate_the_kernel(memory, t, timescale):
    cost = gcl.Cost(memory=memory, timescale=timescale, current=0.5)
    found = weights(TIMELINE, cost, jnp.asarray(t), jnp.asarray(np.searchsorted(CUTS, t) - 1))
    total = (np.asarray(found) * loss(np.asarray(PANELS.times))).sum()
    assert total == dense.near(exact(memory, timescale, t), rel=1e-9)


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("timescale", [0.004, 0.7])
def test_accrued_weights_integrate_the_cost(memory, timescale):
    cost = gcl.Cost(memory=memory, timescale=timescale, current=0.5)
    found = np.asarray(accrued(TIMELINE, cost, jnp.asarray(1.0), jnp.asarray(3.3)))
    kinks = np.concatenate([CUTS, CUTS + timescale, CUTS + 10 * timescale])
    expected = integral(lambda t: exact(memory, timescale, t), 1, 3.3, kinks)
    assert (found * loss(np.asarray(PANELS.times))).sum() == dense.near(expected, rel=1e-8)


def test_the_mean_starts_at_the_first_loss():
    found = weights(TIMELINE, gcl.Cost(current=0.5), jnp.asarray(1.0), jnp.asarray(0))
    assert (found * loss(np.asarray(PANELS.times))).sum() == dense.near(1.5 * loss(1.0))


@pytest.mark.parametrize("frequency", [2, 5, 9])
def test_the_error_estimate_is_near_the_error(frequency):
    panels = gcl.Quadrature.between(np.array([0.0, 1.0]), np.zeros(1), 8)
    values, times = np.sin(frequency * np.asarray(panels.times) + 1), np.linspace(0, 1, 50)
    fitted = np.polynomial.Polynomial.fit(np.asarray(panels.times)[0], values[0], 7)
    error = np.abs(fitted(times) - np.sin(frequency * times + 1)).mean()
    assert error < panels.error(jnp.asarray(values))[0] < 30 * error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(memory="exp"), "memory must be one of"),
        (dict(loss="mse"), "loss must be one of"),
        (dict(timescale=0), "timescale must be above 0"),
        (dict(ridge=-1), "ridge must be at least 0"),
        (dict(current=float("nan")), "current must be one finite number"),
        (dict(memory="none", current=0), "leaves no data"),
    ],
)
def test_bad_costs_are_refused(arguments, message):
    with pytest.raises(gcl.InputError, match=message):
        gcl.Cost(**arguments)
