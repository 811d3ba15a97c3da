"""Time gcl_dyn beside PyG and torchdiffeq on the same work, and check that the answers agree.

    python benchmarks/solvers.py [cora] [flow] [terms] [memory] [demo] [--cora FOLDER]

Each time is the least of several warm runs of a whole `solve` call. The peers need the
`benchmark` extra. Without a folder, a random graph of Cora's sizes stands in.
"""

import argparse
import importlib.util
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import jax
import jraph
import numpy as np
import scipy.sparse
from jax.flatten_util import ravel_pytree

import gcl_dyn as gcl

# JAX would take most of a card on its first use, and leave too little to PyTorch.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

KEY = jax.random.key(0)


def timed(function, repeats=3):
    """The result, the first call's time, and the least time of the later calls."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = jax.block_until_ready(function())
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], min(seconds[1:])


def distance(a, b):
    return np.linalg.norm(np.subtract(a, b)) / np.linalg.norm(b)


def rival():
    """The module `peers`, if PyTorch is installed and can use the device that JAX does."""
    if not all(map(importlib.util.find_spec, ("torch", "torch_geometric", "torchdiffeq"))):
        return None
    import peers

    return peers if peers.DEVICE else None


def like_cora(vertices=2708, pairs=5278, features=1433, classes=7, words=18):
    """A random graph of Cora's sizes, whose edges and words lean towards a vertex's class."""
    rng, ids = np.random.default_rng(0), np.arange(vertices)

    def leaning(owners, size):
        anything = rng.integers(size - classes, size=len(owners))
        kindred = anything - anything % classes + owners % classes
        return np.where(rng.random(len(owners)) < 0.6, kindred, anything)

    first, owners = rng.integers(vertices, size=2 * pairs), ids.repeat(words)
    ends = np.unique(np.sort([first, leaning(first, vertices)], axis=0), axis=1)
    ends = rng.permutation(ends[:, ends[0] != ends[1]], axis=1)[:, :pairs]
    counts = np.ones(len(owners), "float32"), (owners, leaning(owners, features))
    x = scipy.sparse.csr_array(counts, (vertices, features)).sign()
    nodes = dict(x=x, y=ids % classes, train=ids < 20 * classes, test=ids >= vertices - 1000)
    sizes = np.array([vertices]), np.array([2 * pairs])
    return jraph.GraphsTuple(nodes, None, ends.ravel(), ends[::-1].ravel(), None, *sizes)


def cora(folder, cases=((0, 200), (1, 100), (5, 50))):
    """Each case is a number of ascent steps, 0 for plain descent, and a number of steps to time."""
    graph = like_cora() if folder is None else gcl.datasets.read_planetoid(folder)
    peers, widths, ridge, rate = rival(), (1433, 64, 7), 5e-4, 0.01
    nodes = {name: graph.nodes[name] for name in ("x", "y", "train", "test")}
    process = gcl.processes.Snapshots(
        [0], senders=graph.senders, receivers=graph.receivers, **nodes
    )
    model = gcl.models.GCN(widths[0], [widths[1]], widths[2], activation="relu", key=KEY)
    work = graph, widths, np.asarray(ravel_pytree(model)[0]), ridge, rate
    for ascent, steps in cases:
        policy = gcl.Game(ascent_steps=ascent) if ascent else gcl.Descent()
        solver = gcl.Stackelberg("adam", steps, learning_rate=rate)
        solve = partial(
            gcl.solve, process, model, gcl.Cost(memory="none", ridge=ridge), policy, solver
        )
        solution, first, ours = timed(solve, 2)
        name = f"game step, {ascent} ascent" if ascent else "plain step"
        line = (
            f"{'Random graph of the size of ' * (folder is None)}Cora, {name}: "
            f"{1e3 * ours / steps:.2f} ms (first call {first:.1f} s)"
        )
        if peers is None:
            print(line)
            continue
        peer = peers.game_steps(*work, policy) if ascent else peers.plain_steps(*work)
        weights, _, theirs = timed(partial(peer, steps), 2)
        gap = distance(solution.weights[-1], weights)
        print(
            f"{line}, PyG {1e3 * theirs / steps:.1f} ms, {theirs / ours:.1f}x "
            f"(weights differ by {gap:.0e})"
        )
        assert gap < 0.02, "the two did not do the same work"


def drifting(vertices, key=KEY):
    return gcl.processes.DriftingSBM(vertices, key=key), gcl.models.GCN(16, [32], 4, key=key)


def flow(
    vertices, tolerances=(1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5), nodes=(2, 3, 4, 6), target=1e-4
):
    """Each side gets its fastest setting whose errors in L(0) and w(T) are within the target."""
    process, model = drifting(vertices)

    def ours(rtol, process=process, model=model):
        solution = gcl.solve(process, model, save_at=2, rtol=rtol, atol=rtol / 100)
        return np.asarray(solution.weights)[-1], float(np.asarray(solution.value)[0])

    with jax.enable_x64(True):
        double = jax.tree.map(
            lambda a: a.astype(float) if a.dtype.kind == "f" else a, (process, model)
        )
        exact = ours(1e-8, *double)

    def fastest(run, settings):
        results = []
        for setting in settings:
            error = max(map(distance, run(*setting), exact))
            if error <= target:
                results.append((timed(partial(run, *setting))[2], error, setting))
        return min(results)

    mine = fastest(ours, itertools.product(tolerances))
    line = f"Flow, {vertices} vertices: {mine[0]:.3f} s (error {mine[1]:.0e}, rtol {mine[2][0]:g})"
    if peers := rival():
        peer = peers.flow(process, (16, 32, 4), np.asarray(ravel_pytree(model)[0]), 1e-3)
        theirs = fastest(peer, itertools.product(tolerances, nodes))
        line += (
            f", torchdiffeq {theirs[0]:.3f} s (error {theirs[1]:.0e}, rtol {theirs[2][0]:g}, "
            f"{theirs[2][1]} nodes), {theirs[0] / mine[0]:.1f}x"
        )
    print(line)


def seeds(members, repeats=3, rtol=1e-4, nodes=4):
    """The flow on many paths at once. The peer would loop, so only its first member is timed."""
    problems = [drifting(200, jax.random.key(seed)) for seed in range(members)]
    options = dict(save_at=2, rtol=rtol, atol=rtol / 100)
    many = [dict(process=process, model=model, **options) for process, model in problems]
    values, _, ours = timed(lambda: gcl.analysis.solve_many(many).value.values, repeats)
    line = f"Flow, {members} seeds: {1e3 * ours / members:.1f} ms each"
    if peers := rival():
        process, model = problems[0]
        peer = peers.flow(process, (16, 32, 4), np.asarray(ravel_pytree(model)[0]), 1e-3)
        (_, value), _, theirs = timed(partial(peer, rtol, nodes), repeats)
        assert distance(value, values[0, 0]) < 10 * rtol, "the two did not do the same work"
        line += f", torchdiffeq {1e3 * theirs:.0f} ms, {theirs * members / ours:.1f}x"
    print(line)


def terms(vertices):
    for policy in (gcl.Descent(), gcl.Game()):
        solve = partial(gcl.solve, *drifting(vertices), policy=policy, save_at=200)
        forward, both = timed(solve, 2)[2], timed(partial(solve, terms=True), 2)[2]
        print(
            f"Terms, {vertices} vertices, {type(policy).__name__}: {both:.2f} s with, "
            f"{forward:.2f} s without, {both / forward:.1f}x"
        )


def peak_bytes(saves):
    jax.block_until_ready(gcl.solve(*drifting(200), save_at=saves, terms=True))
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory(few=200, many=4000):
    """How the peak grows with the save times, each count in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        low, high = pool.map(peak_bytes, (few, many))
    process, model = drifting(200)
    state = sum(
        leaf.nbytes for leaf in jax.tree.leaves((process.frame(0, jax.numpy.zeros(())), model))
    )
    print(
        f"Terms, 200 vertices: peak {low / 1e6:.0f} MB at {few} saves and {high / 1e6:.0f} MB at "
        f"{many}, {(high - low) / (many - few) / state:.1f} graphs and models a save"
    )


def demo():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        for name in ("cold", "warm"):
            command = [
                Path(sys.executable).with_name("gcl-dyn"),
                "run",
                "drift",
                "--out",
                f"{folder}/{name}",
            ]
            start = time.perf_counter()
            subprocess.run(command, env=environment, check=True, capture_output=True)
            print(f"Demo, {name} cache: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cora", "flow", "terms", "memory", "demo"])
    parser.add_argument("--cora", help="the folder of Planetoid Cora")
    arguments = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
    parts = dict(
        cora=lambda: cora(arguments.cora),
        flow=lambda: [flow(vertices) for vertices in (200, 2000)],
        terms=lambda: [terms(vertices) for vertices in (200, 2000)],
        memory=memory,
        demo=demo,
    )
    for part in arguments.parts:
        parts[part]()
