"""The settings and peers that several groups share."""

from ..harness import Peer

LEARN = "benchmarks.jobs.learning:learn"
GAME = {"policy.kind": "game"}
TODAY = {"cost.memory": "none"}


def adam(steps):
    return {"solver.kind": "stackelberg", "solver.descent_steps": steps}


def best(goal=None, name="PyG at its best", **options):
    return Peer(name, "benchmarks.pyg.steps:at_its_best", options, goal)
