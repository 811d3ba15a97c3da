"""The speeds that the project aims for. Each case has one size."""

from ..harness import Case, Goal, Peer
from .common import GAME, LEARN, TODAY, adam, best

RELU = {"model.hidden": [64], "model.activation": "relu", "cost.ridge": 5e-4} | TODAY
FOURFOLD = (best(Goal("faster", 4)),)
SCAN = Peer(
    "lax.scan, same gradient", "benchmarks.peers.loops:same_gradient", {}, Goal("slower", 1.15)
)
PLAIN_JAX = Peer("plain JAX, all the arithmetic", "benchmarks.peers.loops:all_the_arithmetic")
USER = Peer("PyG as a user would", "benchmarks.pyg.steps:as_a_user", {}, Goal("faster", 40))


def target(name, job, arguments, peers=(), **options):
    return Case(f"targets/{name}", job, dict(large=arguments), peers, **options)


def step(name, settings, peers, tolerance=0.01, **shape):
    """Under ReLU and Adam rounding grows, to about 0.2% of the weights."""
    return target(name, LEARN, dict(settings=RELU | settings, **shape), peers, tolerance=tolerance)


def cora_game(ascent, steps, *more):
    settings = GAME | adam(steps) | {"policy.ascent_steps": ascent}
    return step(f"cora-game-{ascent}", settings, (USER, SCAN, PLAIN_JAX, *more), source="cora")


def flow(vertices):
    theirs = "benchmarks.pyg.flow:at_equal_error"
    peers = (
        Peer("torchdiffeq, GCNConv", theirs, dict(forms=["GCNConv"]), Goal("faster", 10)),
        Peer("torchdiffeq, tuned by hand", theirs),
    )
    job, prepare = "benchmarks.jobs.flows:at_equal_error", "benchmarks.jobs.flows:calibrate"
    arguments = dict(vertices=vertices)
    return target(f"flow-{vertices}", job, arguments, peers, tolerance=2e-4, prepare=prepare)


def history(name, settings):
    job, shape = "benchmarks.jobs.flows:history", dict(vertices=200, degree=8, features=16)
    peer = Peer("the same over 20 snapshots", job, {}, Goal("slower", 12))
    return target(f"history-{name}", job, dict(settings=settings, snapshots=200, **shape), (peer,))


def demo(name, seconds):
    arguments, goal = dict(name="drift", cold=name == "cold"), Goal("seconds", seconds)
    return target(f"demo-{name}", "benchmarks.jobs.commands:preset", arguments, goal=goal)


CSR = best(Goal("faster", 10), "PyG, CSR and sparse features", forms=["CSR"])
DENSE = dict(source="dense", vertices=2708, features=128)
MINIBATCH = {"model.kind": "gin", "solver.batch_size": 32, "solver.learning_rate": 0.001}
CASES = [
    cora_game(1, 100, best()),
    cora_game(5, 40),
    step("cora-plain", adam(200), (CSR, best(), PLAIN_JAX, SCAN), source="cora"),
    step("dense-game", GAME | adam(30), FOURFOLD, **DENSE),
    step("gat-game", GAME | adam(20) | {"model.kind": "gat"}, FOURFOLD, **DENSE),
    step("graphs-game", GAME | adam(150) | MINIBATCH, FOURFOLD, 0.1, source="proteins", graphs=600),
    flow(200),
    flow(2000),
    history("window", {"cost.memory": "window", "cost.timescale": 3.0}),
    history("replay", {"replay.kind": "reservoir", "evaluation.memory": "none"}),
    demo("cold", 12),
    demo("warm", 5),
    target(
        "help",
        "benchmarks.jobs.commands:command",
        dict(words=["--help"]),
        goal=Goal("seconds", 0.5),
    ),
]
