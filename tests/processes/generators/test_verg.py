import jax.numpy as jnp
import numpy as np
import pytest
import scipy.spatial

from gcl_dyn import InputError
from gcl_dyn.processes import VERG
from tests.processes.helpers import KEY, adjacency, frames


def classical(**options):
    return VERG(150, candidates="all", key=KEY, **options)


def sparse(**options):
    return VERG(3000, candidates=20, key=KEY, **options)


def test_pairs_link_with_the_chance_that_the_kernel_gives():
    process = classical(edges="expected", reach=1.5)
    squares = scipy.spatial.distance.pdist(process.positions(3.0), "sqeuclidean")
    chances = np.exp(-squares / (2 * 1.5**2))
    matrix = adjacency(process, frames(process, [3]))[0]
    np.testing.assert_allclose(matrix, scipy.spatial.distance.squareform(chances), atol=1e-12)

    binary, soft = (frames(classical(edges=e, reach=1.5), [3]).phi[0] for e in ("binary", "soft"))
    np.testing.assert_array_equal(soft > 0.5, binary)
    for band in np.array_split(np.argsort(chances), 4):
        assert binary[band].mean() == pytest.approx(chances[band].mean(), abs=0.03)


def test_a_constant_kernel_gives_a_sparse_simple_random_graph():
    process = sparse(kernel=lambda a, b: 0.25, edges="binary")
    live = frames(process, [0]).phi[0] > 0
    ends = np.array([process.topology.senders, process.topology.receivers])[:, live]
    assert process.topology.edges == 3000 * 20
    assert len(np.unique(ends, axis=1).T) == live.sum() and (ends[0] != ends[1]).all()
    degrees = np.bincount(ends[0])
    np.testing.assert_allclose([degrees.mean(), degrees.var()], 5, rtol=0.07)  # Poisson


def test_smooth_noise_is_stationary_and_has_the_given_speed():
    process = sparse(speed=0.7)
    for t in (0.0, 6.0):
        here, soon = (np.asarray(process.positions(t + step)) for step in (0, 1e-6))
        assert here.std() == pytest.approx(1, rel=0.03)
        assert (soon - here).std() / 1e-6 == pytest.approx(0.7, rel=0.03)


def test_positions_follow_the_users_ode():
    start = np.random.default_rng(0).normal(size=(150, 2))
    process = classical(
        motion=lambda t, z: t * z @ np.array([[0, 1.0], [-1, 0]]), speed=0.2, positions=start
    )
    for t in (0.0, 4.3, 10.0):
        exact = start @ [1, 1j] * np.exp(0.1j * t**2)
        np.testing.assert_allclose(np.asarray(process.positions(t)) @ [1, 1j], exact, atol=1e-7)


def test_features_and_real_targets_are_linear_in_the_position():
    process = classical(classes=0, noise=0)
    frame, z = frames(process, [3]), np.asarray(process.positions(3.0))
    assert not process.outline.classes and frame.y.shape == (1, 150, 1)
    assert np.linalg.matrix_rank(np.hstack([z, frame.x[0], frame.y[0]])) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(kernel="rbf"), "kernel must be one of"),
        (dict(kernel=lambda a, b: a @ b), "between 0 and 1"),
        (dict(kernel=lambda a, b: jnp.tanh(a[0]) ** 2), "symmetric"),
        (dict(kernel=lambda a, b: a * b), "one number"),
        (dict(motion=lambda t, z: z[0]), "must return the shape of z"),
        (dict(motion=lambda t, z: z**3, speed=1), "blows up.* after t = 0"),
        (dict(positions=np.zeros((150, 3))), r"positions must have shape .* \(150, 2\)"),
        (dict(classes=1), "at least 2, or 0"),
        (dict(vertices=10**6), r"would need [\d,.]+ GB"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        VERG(**dict(vertices=150, candidates="all", key=KEY) | options)


def test_positions_are_not_extrapolated():
    with pytest.raises(InputError, match="t has 11, but the process runs from 0 to 10"):
        classical().positions(11)
