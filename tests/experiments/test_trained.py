import shutil
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import gcl_dyn as gcl
from gcl_dyn import experiments
from gcl_dyn.experiments import load_model
from tests.experiments.helpers import command, undrawn

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-1"
RING, START = np.arange(12), 1e6
EDGES = dict(senders=RING, receivers=np.roll(RING, 1))
X = np.random.default_rng(0).normal(size=(2, 12, 3))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A run whose third class comes with the second task, its second seed, and a graph."""
    folder = tmp_path_factory.mktemp("trained")
    np.savez(folder / "graph.npz", t=[START, START + 1], x=X, y=[RING % 2, RING % 3], **EDGES)
    tables = dict(precision="float64", seed=3, seeds=2, model=dict(kind="gcn", hidden=[2]))
    tables |= dict(process=dict(path=str(folder / "graph.npz")))
    experiment = experiments.load(tables | dict(solver=dict(kind="stackelberg")))
    with undrawn():
        experiments.run(experiment, folder / "out")
    solution = gcl.solve(**experiments.build(experiment, 1), checkpoint=folder / "alone")
    (folder / "graph.npz").unlink()
    return folder / "out", solution, gcl.graph(x=X[1], y=np.full(12, -1), **EDGES)


def test_a_saved_model_gives_the_outputs_of_the_solution(saved):
    folder, solution, graph = saved
    np.testing.assert_array_equal(load_model(folder, 4)(graph), solution.model()(graph))
    assert not np.allclose(load_model(folder, 3)(graph), solution.model()(graph))


def test_a_class_that_was_not_seen_cannot_be_predicted(saved):
    folder, solution, graph = saved
    early, expected = load_model(folder, 4, START + 1), solution.model(1.0)(graph)
    np.testing.assert_array_equal(early.model(graph), expected)
    np.testing.assert_array_equal(early(graph)[:, :2], expected[:, :2])
    assert early.seen.tolist() == [True, True, False] and np.isneginf(early(graph)[:, 2]).all()


def test_raw_features_are_scaled_and_outputs_named_as_in_the_run(tmp_path):
    graph = gcl.graph(x=3 * X[0] + 5, y=RING % 2, **EDGES)
    process = dict(kind="class-incremental", path="unused", order=[1, 0], normalise="standard")
    tables = dict(precision="float64", process=process | dict(split=[0.6, 0.2, 0.2]))
    experiment = experiments.load(tables | dict(solver=dict(kind="stackelberg")))
    with mock.patch.object(gcl.datasets, "read", return_value=graph), undrawn():
        experiments.run(experiment, tmp_path / "out")
        arguments = experiments.build(experiment)
    trained, tasks = load_model(tmp_path / "out"), arguments["process"]
    expected = gcl.solve(**arguments, checkpoint=tmp_path / "alone").model()(tasks.graph(0.5))
    np.testing.assert_allclose(trained(graph)[tasks.vertex_ids], expected, atol=1e-10)
    assert trained.classes.tolist() == [1, 0]


def test_weights_keep_their_precision_if_jax_allows_it(saved):
    assert load_model(FIXTURE, 0).model.first_layer.dtype == np.float32
    with jax.enable_x64(False):
        assert load_model(saved[0], 3).model.first_layer.dtype == np.float32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(), "one of 3 to 4"),
        (dict(seed=0), "one of 3 to 4"),
        (dict(seed="3"), "whole number"),
        (dict(seed=3, t=START + 1.01), "nearest time that was is 1000001"),
        (dict(seed=3, t=np.nan), "finite"),
    ],
)
def test_a_seed_or_time_that_was_not_saved_is_refused(saved, arguments, message):
    with pytest.raises(gcl.InputError, match=message):
        load_model(saved[0], **arguments)


@pytest.mark.parametrize("part", ["weights", "experiment"])
def test_a_flipped_bit_is_reported(saved, tmp_path, part):
    data = bytearray((saved[0] / "result.nc").read_bytes())
    marks = dict(weights=np.asarray(saved[1].weights[-1]).tobytes(), experiment=b'"hidden": [2')
    data[data.index(marks[part]) + len(marks[part]) - 1] ^= 1
    (tmp_path / "result.nc").write_bytes(data)
    with pytest.raises(gcl.InputError, match="is damaged"):
        load_model(tmp_path, 4)


def test_a_result_of_format_1_opens_draws_and_predicts(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "copy")
    assert experiments.open_result(folder).value.dims == ("seed", "t")
    assert command("plot", folder) == 0
    assert (folder / "value.png").read_bytes().startswith(b"\x89PNG")
    graph = dict(np.load(folder / "expected.npz"))
    expected = graph.pop("outputs")
    np.testing.assert_allclose(load_model(folder, 1)(gcl.graph(**graph)), expected, atol=1e-5)
