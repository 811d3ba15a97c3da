import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gcl_dyn
from gcl_dyn import InputError
from gcl_dyn.processes import FromFunction
from tests.processes.helpers import frames


def scalar(value, y=((0.0,),)):
    return gcl_dyn.graph(jnp.reshape(value, (1, 1)), [], [], y)


@pytest.mark.parametrize("after", [jnp.greater, jnp.greater_equal])
def test_each_piece_reaches_its_own_limit_however_the_function_breaks_ties(after):
    process = FromFunction(lambda t: scalar(jnp.where(after(t, 1), 5 * t, t)), [0, 1, 2])
    limits = [frames(process, [1], side).x.item() for side in ("left", "right")]
    np.testing.assert_allclose(limits, [1, 5])
    speeds = [process.velocity(jnp.int32(piece), jnp.asarray(1.0))["x"].item() for piece in (0, 1)]
    assert speeds == [1, 5]


def test_parameters_can_be_differentiated():
    def feature(rate):
        process = FromFunction(eqx.Partial(lambda rate, t: scalar(jnp.sin(rate * t)), rate), [0, 2])
        return process.graph(1.5).nodes["x"].sum()

    assert jax.jit(jax.grad(feature))(0.4) == pytest.approx(1.5 * np.cos(0.6))


def test_integer_labels_become_one_hot_and_a_missing_one_weighs_nothing():
    graph = gcl_dyn.graph(np.ones((3, 1)), [], [], [2, -1, 0], test=[False, False, True])
    process = FromFunction(lambda t: graph, [0, 1], classes=4, hold=True)
    frame = frames(process, [0.5])
    np.testing.assert_array_equal(frame.y[0, [0, 2]], np.eye(4)[[2, 0]])
    assert frame.train[0].tolist() == [1, 0, 0] and process.outline.splits == ("test",)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda t: t, {}, "Expected a jraph.GraphsTuple"),
        (lambda t: scalar(t, [0]), {}, "pass classes"),
        (lambda t: scalar(t, [3]), dict(classes=2), "classes is 2, but y has 4"),
        (lambda t: scalar(t), dict(breakpoints=[1]), "at least 2 numbers"),
        (lambda t: scalar(t * np.nan), {}, "x must be finite"),
        (
            lambda t: gcl_dyn.graph(np.ones((2, 1)), [(t > 1) * 1], [0], np.ones((2, 1))),
            {},
            "senders at t = 1.5 differ",
        ),
    ],
)
def test_bad_input(function, options, message):
    with pytest.raises(InputError, match=message):
        FromFunction(function, **dict(breakpoints=[0, 1, 2]) | options)
