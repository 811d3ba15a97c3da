"""`solve` on an experiment file, which the command line can run as well."""

import json

import equinox as eqx
import jax
import numpy as np
import scipy.sparse
import xarray as xr

import gcl_dyn as gcl
from gcl_dyn.experiments import build, load
from gcl_dyn.graphs import SparseMatrix

from ..harness import Work
from . import inputs


def write(folder, data, settings, source=None, **shape):
    """The experiment's file, and its data from the function of `inputs` that `source` names."""
    settings = (getattr(inputs, source)(folder, data, **shape) if source else {}) | settings
    lines = (f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    (file := folder / "experiment.toml").write_text("".join(lines))
    return dict(file=file)


def learn(folder, data, settings, file=None, **shape):
    settings = {"output.terms": False} | settings
    file = file or write(folder, data, settings, **shape)["file"]
    experiment = load(file)
    arguments = build(experiment)
    steps = experiment["solver"].get("descent_steps")

    def written(_):
        with xr.open_dataset(folder / "out" / "result.nc") as result:
            return dict(weights=result.weights.values[-1], value=result.value.values[0])

    def given():
        found = plain(arguments["process"], arguments["model"])
        return dict(file=file, experiment=experiment, **found)

    return Work(
        lambda: solved(**arguments),
        answer,
        steps * arguments["process"].pieces if steps else 1,
        given=given,
        command=["run", file, "--out", folder / "out"],
        written=written,
        note=lambda _: "a random stand-in" * (shape.get("source") == "cora" and data is None),
    )


def solved(**arguments):
    return jax.block_until_ready(gcl.solve(**arguments))


def answer(solution):
    weights, value, cost = jax.device_get((solution.weights, solution.value, solution.cost))
    return dict(weights=weights[-1], value=value[0], cost=cost[-1])


def plain(process, model):
    """The graph at the start of each piece and the weights, as NumPy and SciPy arrays."""
    topology, targets = process.topology, process.topology.targets

    @eqx.filter_jit
    def read(process, piece, t):
        frame, topology = process.frame(piece, t), process.topology
        return frame.x, topology.weights(frame.phi, frame.present), frame.y, frame.mass(topology)

    frames = []
    for piece, t in enumerate(process.breakpoints[:-1]):
        x, *rest = jax.device_get(read(process, np.int32(piece), np.float32(t)))
        if isinstance(x, SparseMatrix):
            x = scipy.sparse.csr_array((x.values, (x.pattern.rows, x.pattern.columns)), x.shape)
        frames.append(dict(zip(("x", "a", "y", "mass"), (x, *rest), strict=True)))
    about = dict(vertex=(), edge=("senders", "receivers", "edge"), graph=("owner",))[topology.level]
    leaves = jax.tree.leaves_with_path(eqx.filter(model, eqx.is_inexact_array))
    return dict(
        frames=frames,
        ends=np.stack([topology.senders, topology.receivers]),
        targets={name: np.asarray(getattr(targets, name)) for name in about},
        weights={jax.tree_util.keystr(path)[1:]: np.asarray(leaf) for path, leaf in leaves},
    )
