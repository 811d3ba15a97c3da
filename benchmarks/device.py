"""Check the reference cases and run the benchmark, on whatever device JAX finds.

    python benchmarks/device.py [reference] [step] [flow] [operator] [sweep] [--cora FOLDER]

`--quick` does a little of each part, to show that it runs. The status is 1 if a part failed.
"""

import argparse
import json
import os
import sys
import traceback
from functools import partial
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import scipy.sparse
import solvers
import sweep

from gcl_dyn import experiments
from gcl_dyn.graphs import Pattern
from gcl_dyn.graphs import _lowerings as lowerings

HERE = Path(__file__).parent
# Vertices, entries, matrices in the stack, width, and the share of the entries that one row has.
MATRICES = {
    "Cora": (2708, 13_264, 1, 64, 0),
    "Cora with a hub": (2708, 13_264, 1, 64, 0.5),
    "Cora's degrees": (2708, 13_264, 1, 1, 0),
    "a flow": (200, 2000, 16, 32, 0),
    "a sweep of flows": (200, 2000, 16, 32 * 64, 0),
    "ogbn-arxiv": (170_000, 2_500_000, 1, 128, 0),
}


def describe():
    names, peers = ["gcl-dyn", "jax", "jaxlib", "diffrax", "equinox"], solvers.rival()
    names += ["torch", "torch_geometric", "torchdiffeq"] if peers else []
    print(", ".join([f"Python {sys.version.split()[0]}", *(f"{n} {version(n)}" for n in names)]))
    print(f"{jax.device_count()} x {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
    if peers is None:
        print("No peers are timed: the benchmark extra is missing, or PyTorch lacks this device.")


def reference(pattern):
    """Each quantity must be within 1e-6 * (1 + |expected|)."""
    errors = {}
    for file in sorted((HERE.parent / "tests" / "reference").glob(f"{pattern}/expected.json")):
        result = experiments.solve(experiments.load(file.with_name("experiment.toml")))
        gaps = [
            np.max(np.abs(result[name].sel(t=row["t"]).values - known) / (1 + np.abs(known)))
            for row in json.loads(file.read_text())
            for name, known in row.items()
        ]
        errors[file.parent.name] = np.max(gaps)
        print(f"Reference {file.parent.name}: largest error {np.max(gaps):.0e}")
    wrong = [name for name, error in errors.items() if not error <= 1e-6]
    assert errors, "there are no reference cases"
    assert not wrong, f"over 1e-6: {', '.join(wrong)}"


def time_lowerings(vertices, entries, stack, width, hub, tiles):
    """Microseconds for each lowering on one random matrix. SciPy checks each product."""
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(vertices, size=(2, entries))
    rows[: int(hub * entries)] = 0
    rows[-vertices:] = np.arange(vertices)
    values = (1 / np.bincount(rows)[rows]).astype("float32")  # repeated products stay near 1
    x = rng.random((stack, vertices, width), "float32")
    expected = (
        scipy.sparse.csr_array((values.astype(float), (rows, columns)), 2 * [vertices]) @ x[0]
    )
    pattern = Pattern.of(rows, columns, (vertices, vertices))
    values, x = jax.device_put((np.tile(values, (stack, 1)), x))

    products = {f"tiles of {n}": partial(lowerings.multiply_by_tiles, tile=n) for n in tiles}
    products["scatter"] = lowerings.multiply_by_scatter
    pairs = {"pair": lowerings.pair_by_chunks}
    if jax.default_backend() == "cpu":
        products["CPU"], pairs["CPU pair"] = lowerings.multiply_on_cpu, lowerings.pair_on_cpu
    repeats = int(np.clip(1e8 // (entries * stack * width), 1, 50))

    def microseconds(step):
        # One call makes many dependent steps, so that the cost of a call does not count.
        chain = jax.jit(
            lambda x, *rest: jax.lax.fori_loop(0, repeats, lambda _, x: step(x, *rest), x)
        )
        return 1e6 * solvers.timed(partial(chain, x, values, pattern))[2] / repeats

    times = {}
    for name, product in products.items():
        gap = solvers.distance(jax.jit(product)(values, x, pattern)[0], expected)
        assert gap < 1e-5, f"{name} differs from SciPy by {gap:.0e}"
        times[name] = microseconds(lambda x, values, pattern, f=product: f(values, x, pattern))
    for name, pair in pairs.items():
        times[name] = microseconds(lambda x, _, p, f=pair: x + 1e-9 * f(x, x, p).max())
    return times


def operator(names, tiles):
    table = {name: time_lowerings(*MATRICES[name], tiles) for name in names}
    print(f"The sparse operator, in microseconds. GPU and TPU use tiles of {lowerings.TILE}.")
    print(pd.DataFrame(table).T.to_string(float_format="{:,.0f}".format))


def sweeps(members, repeats):
    solvers.seeds(members, repeats)
    # In this process, since a TPU serves only one.
    with mock.patch.object(sys, "argv", ["sweep", f"--members={members}", f"--repeats={repeats}"]):
        assert not sweep.main(), "the sweep compiled more than once, or differs from the loop"


def parts(cora, quick):
    if quick:
        return dict(
            reference=partial(reference, "game-discrete"),
            step=partial(solvers.cora, cora, [(0, 20), (1, 10)]),
            flow=partial(solvers.flow, 200, [1e-4], [6]),
            operator=partial(operator, ["Cora with a hub"], [lowerings.TILE]),
            sweep=partial(sweeps, 8, 1),
        )
    return dict(
        reference=partial(reference, "*"),
        step=partial(solvers.cora, cora),
        flow=lambda: [solvers.flow(vertices) for vertices in (200, 2000)],
        operator=partial(operator, MATRICES, [4, 8, 16, 32]),
        sweep=partial(sweeps, 64 if jax.default_backend() == "cpu" else 256, 3),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default, all")
    parser.add_argument("--cora", help="the folder of Planetoid Cora; by default a random graph")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    known, failed = parts(arguments.cora, arguments.quick), []
    for name in set(arguments.parts) - set(known):
        parser.error(f"there is no part {name!r}; choose from {', '.join(known)}")
    describe()
    for name in arguments.parts or known:
        try:
            known[name]()
        except Exception:  # time on a card is scarce, so the other parts still run
            traceback.print_exc()
            failed.append(name)
        jax.clear_caches()
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
