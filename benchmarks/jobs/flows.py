"""The flow: at a stated error, over long histories, and with its terms."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

import gcl_dyn as gcl
from gcl_dyn.experiments import build, load

from ..harness import Work, distance
from .learning import learn, solved

ERROR, TOLERANCES = 1e-4, (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
_RATES = ("feature_drift", "edge_drift", "vertex_drift", "concept_drift", "separation")


def drifting(vertices, seed=0):
    key = jax.random.key(seed)
    process = gcl.processes.DriftingSBM(vertices, key=key)
    return dict(process=process, model=gcl.models.GCN(16, [32], 4, key=key))


def ends(problem, rtol):
    solution = solved(**problem, save_at=2, rtol=rtol, atol=rtol / 100)
    return dict(weights=np.asarray(solution.weights)[-1], value=np.asarray(solution.value)[0])


def calibrate(folder, data, vertices):
    """The answer in float64, and our loosest tolerance whose error is within `ERROR`."""
    problem = drifting(vertices)
    with jax.enable_x64(True):
        double = jax.tree.map(lambda a: a.astype(float) if a.dtype.kind == "f" else a, problem)
        exact = ends(double, ERROR / 100)
    for rtol in TOLERANCES:
        if distance(ends(problem, rtol), exact) <= ERROR:
            return dict(exact=exact, rtol=rtol)
    raise RuntimeError(f"No tolerance down to {rtol} gives an error within {ERROR}.")


def described(process, model):
    """What a peer needs to draw the same path, and to start from the same weights."""
    return dict(
        draws=jax.device_get(process.draws),
        rates={name: float(getattr(process, name)) for name in _RATES},
        ends=np.stack([process.topology.senders, process.topology.receivers]),
        horizon=process.t1,
        initial=np.asarray(ravel_pytree(model)[0]),
        widths=(16, 32, 4),
        ridge=float(gcl.Cost().ridge),
    )


def at_equal_error(folder, data, vertices, exact, rtol):
    problem = drifting(vertices)
    search = dict(exact=exact, error=ERROR, tolerances=TOLERANCES)
    return Work(
        lambda: ends(problem, rtol),
        given=lambda: described(**problem) | search,
        note=lambda found: f"our rtol {rtol:g}, error {distance(found, exact):.0e}",
    )


def history(folder, data, settings, snapshots, **shape):
    """The answer is the weights a tenth of the way in, which a run of that length must match."""
    early = shape.pop("early", snapshots // 10)
    saves = {"solver.save_at": [0, early - 1, snapshots]}
    work = learn(folder, data, settings | saves, source="dense", snapshots=snapshots, **shape)
    (folder / "short").mkdir()
    short = dict(folder=folder / "short", data=data, settings=settings, early=early, **shape)
    return Work(
        work.run,
        lambda solution: dict(weights=np.asarray(solution.weights)[1]),
        given=lambda: short | dict(snapshots=early),
    )


def without_terms(file, **_):
    arguments = build(load(file)) | dict(terms=False)
    return Work(lambda: solved(**arguments), lambda s: dict(value=np.asarray(s.value)[0]))
