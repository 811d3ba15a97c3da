"""Making a process, and reading three of its graphs."""

import equinox as eqx
import jax
import numpy as np

import gcl_dyn as gcl
from gcl_dyn.experiments import build, load
from gcl_dyn.processes import transforms

from ..harness import Work
from .learning import write

# The command line cannot sample without learning, so it learns as little as it can.
_LEAST = {"model.kind": "sgc", "model.hops": 0, "cost.memory": "none", "output.terms": False}
_LEAST |= {"solver.kind": "stackelberg", "solver.descent_steps": 1, "solver.steps": 1}


@eqx.filter_jit
def _graph(process, t):
    return process.graph(t)


def _work(make):
    def run():
        process = make()
        times = np.linspace(process.t0, process.t1, 3, dtype="float32")
        return process, jax.block_until_ready([_graph(process, np.asarray(t)) for t in times])

    def answer(found):
        return dict(x=np.asarray(found[1][-1].nodes["x"]))

    return Work(run, answer, note=lambda found: f"{found[0].topology.edges:,} candidate edges")


def sample(folder, data, settings, **shape):
    file = write(folder, data, _LEAST | settings, **shape)["file"]
    experiment = load(file)
    table = experiment["process"]
    held = gcl.datasets.read(table["path"], **table["read"]) if "path" in table else None
    work = _work(lambda: build(experiment, data=held)["process"])
    return work._replace(
        given=lambda: dict(experiment=experiment, **_start(*work.run())),
        command=["run", file, "--out", folder / "out"],
    )


def _start(process, graphs):
    first = jax.device_get(graphs[0])
    edges = dict(ends=(first.receivers, first.senders), phi=first.edges["phi"])
    return dict(x=first.nodes["x"], horizon=process.t1, **edges)


def transformed(folder, data, name, vertices, **options):
    key = jax.random.key(0)
    process = gcl.processes.Abrupt(gcl.processes.DriftingSBM(vertices, degree=20, key=key), [5])
    return _work(lambda: getattr(transforms, name)(**options).wrap(process, key=key))


def from_function(folder, data, vertices):
    ids = np.arange(vertices)
    x, ends = np.random.default_rng(0).random((vertices, 16)), (ids, np.roll(ids, 1))

    def turning(t):
        return gcl.graph(jax.numpy.cos(t + x), *ends, ids % 4)

    return _work(lambda: gcl.processes.FromFunction(turning, [0, 10], classes=4))
