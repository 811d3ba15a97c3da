import subprocess
import sys

import jax
import numpy as np
import pytest

from gcl_dyn import InputError
from gcl_dyn.processes import DriftingSBM, drift
from tests.processes.helpers import KEY, STILL, frames

MOVES = dict(feature_drift="x", edge_drift="phi", vertex_drift="present", concept_drift="y")
SOURCES = dict(zip(MOVES, ("features", "edges", "vertices", "targets"), strict=True))


def large(**options):
    return DriftingSBM(2000, key=KEY, **options)


@pytest.mark.parametrize("rate", MOVES)
def test_each_source_drifts_alone_and_as_it_does_among_the_others(rate):
    process = large(**STILL | {rate: 0.2})
    alone, together = (frames(p, [0, 7]) for p in (process, large(**dict.fromkeys(MOVES, 0.2))))
    moved = [name for name, (start, end) in vars(alone).items() if (start != end).any()]
    assert moved == [MOVES[rate]]
    np.testing.assert_array_equal(getattr(alone, moved[0]), getattr(together, moved[0]))
    assert [source for source, speed in drift(process).rates.items() if speed] == [SOURCES[rate]]


def test_degree_homophily_and_class_means():
    process = large(homophily=0.7, separation=3.0, edge_drift=np.pi / 7, feature_drift=np.pi / 14)
    stacked, topology = frames(process, [0, 7]), jax.device_get(process.topology)
    label = np.arange(2000) % 4
    within = label[topology.senders] == label[topology.receivers]
    assert (topology.senders != topology.receivers).all()
    np.testing.assert_allclose(stacked.phi.sum(1) / 2000, 8)
    np.testing.assert_allclose(stacked.phi @ within / 16000, [0.7, (0.7 + 0.25) / 2], atol=0.02)
    start, turned = stacked.x[:, label == 0].mean(1)
    np.testing.assert_allclose(np.linalg.norm([start, turned], axis=1), 3, atol=0.15)
    assert abs(start @ turned) < 0.6
    assert stacked.train[0].sum() == stacked.test[0].sum() == 1000


def test_a_generator_imports_nothing_that_only_data_need():
    code = "import sys, gcl_dyn as g; g.datasets, g.processes.DriftingSBM; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "pyarrow", "xarray", "pooch", "scipy.spatial"} & {*loaded}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(vertices=7), "at least twice classes"),
        (dict(homophily=1.5), "homophily must be between 0 and 1"),
        (dict(key=0), r"key must be one JAX key"),
        (dict(vertices=10**11), r"100,000,000,000 vertices .* would need [\d,.]+ GB"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        DriftingSBM(**dict(key=KEY) | options)
