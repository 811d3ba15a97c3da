"""Time the sampling of large processes, and measure the memory that it takes.

python benchmarks/sampling.py [NAME ...] [--vertices 100000] [--edges 1000000] [--json]

Edges are undirected. The target is 10 s and 2 GB at the default size. Each process runs in a fresh
interpreter; its time covers compiling, sampling and one frame, and its memory is the peak of the
whole interpreter.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import jax

from gcl_dyn import processes as p
from gcl_dyn.processes import transforms


def sbm(vertices, degree, key):
    return p.DriftingSBM(vertices, degree=degree, key=key)


def verg(vertices, degree, key):
    return p.VERG(vertices, candidates=degree, key=key)


def over_verg(wrap):
    return lambda vertices, degree, key: wrap(verg(vertices, degree, key), key=key)


BUILDERS = {
    "sbm": sbm,
    "verg": verg,
    "preferential": lambda n, degree, key: p.PreferentialAttachment(n, degree=degree, key=key),
    # The fire sets its own density. These chances give about a million edges on 100,000 vertices.
    "forest-fire": lambda n, degree, key: p.ForestFire(n, forward=0.36, backward=0.32, key=key),
    "markov-edges": over_verg(p.MarkovEdges),
    "arrivals": over_verg(p.Arrivals),
    "drop-edge": over_verg(transforms.DropEdge().wrap),
}


def measure(name, vertices, edges):
    start = time.perf_counter()
    process = BUILDERS[name](vertices, 2 * edges / vertices, jax.random.key(0))
    jax.block_until_ready(process.graph(process.t1 / 2))
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return dict(
        candidate_edges=process.topology.edges // 2,
        seconds=seconds,
        gigabytes=peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
    )


def main():
    parser = argparse.ArgumentParser(description="Time the sampling of large processes.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BUILDERS)}; all by default")
    parser.add_argument("--vertices", type=int, default=100_000)
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    for name in set(options.names) - set(BUILDERS):
        parser.error(f"unknown process {name!r}")
    results, context = {}, multiprocessing.get_context("spawn")
    for name in options.names or BUILDERS:
        with ProcessPoolExecutor(1, context) as pool:
            results[name] = pool.submit(measure, name, options.vertices, options.edges).result()
        if not options.json:
            row = "{:14}{candidate_edges:>11,} edges{seconds:7.1f} s{gigabytes:7.2f} GB"
            print(row.format(name, **results[name]), flush=True)
    if options.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
