import numpy as np
import pytest
import scipy.integrate
import scipy.linalg

from gcl_dyn import InputError
from gcl_dyn.processes import Abrupt, Heat, Kuramoto
from tests.processes.helpers import KEY, adjacency, frames, sbm


def heat(diffusivity):
    return Heat(
        Abrupt(sbm(edge_drift=2, vertex_drift=1)), diffusivity, features=2, pieces=3, key=KEY
    )


def test_heat_follows_the_matrix_exponential_across_a_jump_of_the_graph():
    process = heat(0.3)
    stacked = frames(process, [0, 1.7])
    early, late = (0.3 * (a - np.diag(a.sum(1))) for a in adjacency(process, stacked))
    exact = scipy.linalg.expm(0.7 * late) @ scipy.linalg.expm(early) @ stacked.x[0]
    assert not np.allclose(early, late)
    np.testing.assert_allclose(stacked.x[1], exact, atol=1e-8)
    np.testing.assert_allclose(stacked.y[1], late @ exact, atol=1e-8)


def test_kuramoto_follows_its_equation_on_a_moving_graph():
    graph = sbm(edge_drift=1)
    stacked = frames(Kuramoto(graph, 0.4, pieces=2, key=KEY), [0, 1.7])
    phases, natural = np.arctan2(stacked.x[..., 1], stacked.x[..., 0]), stacked.x[0, :, 2]

    def field(t, phase):
        weights = adjacency(graph, frames(graph, [t]))[0]
        return natural + 0.4 * (weights * np.sin(phase[None] - phase[:, None])).sum(1)

    exact = scipy.integrate.solve_ivp(field, (0, 1.7), phases[0], rtol=1e-9, atol=1e-9).y[:, -1]
    np.testing.assert_allclose(np.exp(1j * phases[1]), np.exp(1j * exact), atol=1e-6)
    np.testing.assert_allclose(stacked.y[1, :, 0], field(1.7, exact), atol=1e-6)


def test_dynamics_too_fast_to_store_are_refused():
    with pytest.raises(InputError, match="Raise pieces"):
        heat(30.0)
