"""What to check and time first on a new device: the reference cases and the sparse operator."""

import json
from functools import partial
from pathlib import Path

import jax
import numpy as np

from gcl_dyn import experiments
from gcl_dyn.graphs import Pattern, SparseMatrix, pair
from gcl_dyn.graphs import _lowerings as lowerings

from ..harness import Work

REFERENCE = Path(__file__).parents[2] / "tests" / "reference"


def reference(folder, data, pattern):
    """Each quantity must be within 1e-6 * (1 + |expected|)."""

    def error(file):
        result = experiments.solve(experiments.load(file.with_name("experiment.toml")))
        gaps = [
            np.max(np.abs(result[name].sel(t=row["t"]).values - known) / (1 + np.abs(known)))
            for row in json.loads(file.read_text())
            for name, known in row.items()
        ]
        if not np.max(gaps) <= 1e-6:
            raise RuntimeError(f"{file.parent.name} is off by {np.max(gaps):.0e}")
        return np.max(gaps)

    def run():
        return dict(error=max(map(error, sorted(REFERENCE.glob(f"{pattern}/expected.json")))))

    return Work(run, note=lambda found: f"largest error {found['error']:.0e}")


def _chain(step, rows, columns, values, x, repeats):
    """One call makes many dependent steps, so that the cost of a call does not count."""
    arguments = *jax.device_put((values, x)), Pattern.of(rows, columns, 2 * x.shape[1:2])

    @jax.jit
    def run(values, x, pattern):
        return jax.lax.fori_loop(0, repeats, lambda _, x: step(values, x, pattern), x)

    return Work(lambda: run(*arguments).block_until_ready(), lambda x: dict(product=x), repeats)


def product(folder, data, vertices, entries, width, stack=1, hub=0):
    """`hub` is the share of the entries that one row has."""
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(vertices, size=(2, entries))
    rows[: int(hub * entries)] = 0
    rows[-vertices:] = np.arange(vertices)
    values = np.tile(1 / np.bincount(rows)[rows], (stack, 1))  # repeated products stay near 1
    x = rng.standard_normal((stack, vertices, width), "float32")
    given = dict(rows=rows, columns=columns, values=values.astype("float32"), x=x)
    given["repeats"] = int(np.clip(1e8 // (entries * stack * width), 1, 20))
    work = _chain(lambda values, x, pattern: SparseMatrix(values, pattern) @ x, **given)
    return work._replace(given=lambda: given)


def other_products(**given):
    forms = {f"tiles of {n}": partial(lowerings.multiply_by_tiles, tile=n) for n in (4, 8, 16, 32)}
    forms["scatter"] = lowerings.multiply_by_scatter
    return {name: _chain(step, **given) for name, step in forms.items()}


def _pairs(function, rows, columns, x, **_):
    run, x = jax.jit(function), jax.device_put(x)
    pattern = Pattern.of(rows, columns, 2 * x.shape[1:2])
    return Work(lambda: run(x, x, pattern).block_until_ready(), lambda found: dict(pairs=found))


def pairs(folder, data, **matrix):
    """The operator's derivative in its values."""
    given = product(folder, data, **matrix).given()
    work = _pairs(lambda y, x, pattern: pair(pattern, y, x), **given)
    return work._replace(given=lambda: given)


def pairs_by_chunks(**given):
    return _pairs(lowerings.pair_by_chunks, **given)
