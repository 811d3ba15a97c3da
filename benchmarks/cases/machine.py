"""Sweeps, large experiments, and what to run first on a new device."""

from ..harness import Case, Goal, Peer
from .common import GAME, LEARN, TODAY, adam, sized

DEVICE, SCALE = "benchmarks.jobs.device", "benchmarks.jobs.scale"
MATRICES = {
    "cora": dict(vertices=2708, entries=13_264, width=64),
    "hub": dict(vertices=2708, entries=13_264, width=64, hub=0.5),
    "degrees": dict(vertices=2708, entries=13_264, width=1),
    "flow": dict(vertices=200, entries=2000, stack=16, width=32),
    "sweep": dict(vertices=200, entries=2000, stack=16, width=32 * 64),
    "arxiv": dict(vertices=170_000, entries=2_500_000, width=128),
}
PRODUCTS = (
    Peer("SciPy", "benchmarks.peers.numerics:product"),
    Peer("our other lowerings", f"{DEVICE}:other_products"),
)
CHUNKS = (Peer("our lowering for a GPU", f"{DEVICE}:pairs_by_chunks"),)


def operator(name, matrix):
    sizes = {"large" if name in ("sweep", "arxiv") else "small": matrix}
    yield Case(f"operator/product-{name}", f"{DEVICE}:product", sizes, PRODUCTS, 1e-4)
    yield Case(f"operator/pairs-{name}", f"{DEVICE}:pairs", sizes, CHUNKS, 1e-5)


def sweep(name, whole):
    peer = Peer("a loop of solve", f"{SCALE}:loop", {}, Goal("slower", 1.1))
    return sized(
        f"sweeps/{name}", f"{SCALE}:sweep", lambda n: dict(members=n, whole=whole), (8, 64), [peer]
    )


def epoch(name, sampled):
    """A game epoch. The large graph has ogbn-arxiv's sizes."""

    def arguments(vertices):
        settings = TODAY | GAME | {"model.hidden": [128], "model.activation": "relu"} | adam(1)
        if sampled:
            settings |= adam(int(0.54 * vertices) // 1024)
            settings |= {"solver.batch_size": 1024, "solver.fanout": [10, 5]}
        shape = dict(degree=14, features=128, classes=40, train=0.54, hubs=3)
        return dict(settings=settings, source="dense", vertices=vertices, **shape)

    return sized(f"scale/{name}", LEARN, arguments, (4000, 170_000))


CASES = [
    sweep("built", False),
    sweep("whole", True),
    sized(
        "sweeps/seeds",
        f"{SCALE}:seeds",
        lambda members: dict(members=members),
        (4, 32, 320),
        [Peer("torchdiffeq", "benchmarks.pyg.flow:one_member")],
    ),
    epoch("sampled-epoch", True),
    epoch("full-epoch", False),
    sized("scale/stream", f"{SCALE}:stream", lambda tasks: dict(tasks=tasks), (100, 1000, 10_000)),
    sized(
        "scale/coauthors",
        "benchmarks.jobs.commands:preset",
        lambda vertices: dict(name="class-incremental", vertices=vertices),
        (2000, None),
        prepare=f"{SCALE}:coauthors",
    ),
    sized(
        "device/reference", f"{DEVICE}:reference", lambda p: dict(pattern=p), ("game-discrete", "*")
    ),
    *(case for name, matrix in MATRICES.items() for case in operator(name, matrix)),
]
