"""Models, policies, memories, problem levels, the terms and L*.

Graphs have dense features, a mean degree of 20, hubs, and a label on every vertex. Replay memories
and penalties draw at random or have no counterpart in a library, so they have no peer.
"""

from ..harness import Peer
from .common import GAME, LEARN, TODAY, adam, best, sized

VERTICES, PYG = (270, 2700, 27_000), (best(),)
STEPS = dict(zip(VERTICES, (200, 60, 20), strict=True))


def trained(name, settings, peers=PYG, *, effort=1, shrink=1, source="dense", **shape):
    """`effort` is about how many plain steps one step costs, and keeps the calls short."""

    def arguments(vertices):
        steps = adam(max(STEPS[vertices] // effort, 5))
        return dict(settings=steps | settings, source=source, vertices=vertices // shrink, **shape)

    return sized(name, LEARN, arguments, VERTICES, peers, tolerance=5e-3)


def level(name, settings, counted, sizes, peers=PYG, **shape):
    def arguments(size):
        return dict(settings=TODAY | settings, **{counted: size}, **shape)

    return sized(f"levels/{name}", LEARN, arguments, sizes, peers, tolerance=5e-3)


def flow(name, settings, sizes=(20, 200, 2000), peers=(), key="process.vertices"):
    return sized(name, LEARN, lambda size: dict(settings=settings | {key: size}), sizes, peers)


def model(kind):
    deep = {"model.hidden": [32, 32, 32]} if kind == "residual-gcn" else {}
    effort = 3 if kind in ("gat", "mpnn") else 1
    return trained(f"models/{kind}", TODAY | {"model.kind": kind} | deep, effort=effort)


def on_tasks(name, settings):
    past = {"cost.memory": "integral", "cost.current": 0.0}
    return trained(name, past | settings, (), effort=2, source="tasks")


def kernel(name):
    settings = {"cost.memory": name, "cost.timescale": 3.0}
    return trained(f"kernels/{name}", settings, effort=6, shrink=5, snapshots=10)


MODELS = ("gcn", "sgc", "mlp", "appnp", "graphsage", "gin", "gat", "mpnn", "residual-gcn")
REPLAY = ("reservoir", "class-balanced", "propagated", "er-gnn", "subgraphs", "centres", "cat")
TERMS = {"output.terms": True, "solver.save_at": 200}
FORWARD = (Peer("our solve without terms", "benchmarks.jobs.flows:without_terms"),)
LINEAR = {"model.kind": "sgc", "model.hops": 1, "model.bias": False, "cost.loss": "squared"}
OPTIMAL = {"policy.kind": "optimal", "solver.save_at": 11}
EXACT = OPTIMAL | LINEAR | {"cost.memory": "integral"}
CASES = [
    *map(model, MODELS),
    trained("policies/descent", TODAY, degree=100, shrink=2, effort=2),
    trained("policies/game", TODAY | GAME, effort=4),
    trained("policies/game-5", TODAY | GAME | {"policy.ascent_steps": 5}, effort=10),
    flow("policies/game-flow", GAME),
    on_tasks("policies/a-gem", {"policy.kind": "a-gem", "replay.kind": "reservoir"}),
    *map(kernel, ("integral", "mean", "exponential", "window", "none")),
    *(on_tasks(f"replay/{kind}", {"replay.kind": kind}) for kind in REPLAY),
    *(
        on_tasks(f"penalties/{kind}", TODAY | {"cost.current": 1.0, "penalty.kind": kind})
        for kind in ("ewc", "mas", "twp", "lwf")
    ),
    level("vertex", adam(40), "vertices", VERTICES, source="dense", train=0.1),
    level("graph", adam(10) | GAME, "graphs", (60, 300, 3000), source="proteins"),
    level("link", adam(5), "events", (1000, 10_000, 100_000), source="events", windows=5),
    level(
        "sampled-vertex",
        adam(40) | {"solver.batch_size": 256, "solver.fanout": [10, 5]},
        "vertices",
        VERTICES,
        (),
        source="dense",
    ),
    flow("terms/descent", TERMS, peers=FORWARD),
    flow("terms/game", TERMS | GAME, (20, 100, 1000), FORWARD),
    flow("terms/save-times", TERMS, (40, 400, 4000), key="solver.save_at"),
    sized(
        "optimal/exact",
        LEARN,
        lambda vertices: dict(settings=EXACT, source="dense", vertices=vertices, snapshots=10),
        VERTICES,
        [Peer("SciPy", "benchmarks.peers.numerics:ridge")],
    ),
    flow("optimal/effort", OPTIMAL | LINEAR | {"policy.effort": 1.0}),
    flow("optimal/network", OPTIMAL | {"policy.effort": 1.0, "policy.iterations": 50}),
]
