"""The settings and peers that several groups share."""

from ..harness import SIZES, Case, Peer

LEARN = "benchmarks.jobs.learning:learn"
GAME = {"policy.kind": "game"}
TODAY = {"cost.memory": "none"}


def adam(steps):
    return {"solver.kind": "stackelberg", "solver.descent_steps": steps}


def best(goal=None, name="PyG at its best", **options):
    return Peer(name, "benchmarks.pyg.steps:at_its_best", options, goal)


def sized(name, job, arguments, sizes, peers=(), **options):
    """A case whose job gets `arguments(size)`, for the three `sizes` in rising order."""
    by_size = dict(zip(SIZES, map(arguments, sizes), strict=False))
    return Case(name, job, by_size, tuple(peers), **options)
