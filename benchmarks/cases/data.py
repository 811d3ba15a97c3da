"""Processes, transforms, readers and figures.

No library samples our random processes, so only the two that solve an ODE have a peer.
"""

from ..harness import Peer
from .common import TODAY, adam, sized

VERTICES, EDGES = (1000, 10_000, 100_000), (10_000, 100_000, 1_000_000)
SAMPLE = "benchmarks.jobs.processes:sample"


def generator(kind, options=None, inner=None, peers=()):
    """With `inner`, the kind wraps a process of those settings."""

    def arguments(vertices):
        table = dict(kind=kind) | (options or {})
        prefix = "" if inner is None else "process."
        table |= {prefix + name: v for name, v in ((inner or {}) | dict(vertices=vertices)).items()}
        return dict(settings={f"process.{name}": value for name, value in table.items()})

    return sized(f"processes/{kind}", SAMPLE, arguments, VERTICES, peers)


def on_data(kind, source="tasks", counted="vertices", sizes=VERTICES, **options):
    settings = {f"process.{name}": value for name, value in (dict(kind=kind) | options).items()}

    def arguments(size):
        return dict(settings=settings, source=source, **{counted: size})

    return sized(f"processes/{kind}", SAMPLE, arguments, sizes)


def transform(name, make, **options):
    job = "benchmarks.jobs.processes:transformed"
    return sized(
        f"transforms/{name}", job, lambda n: dict(name=make, vertices=n, **options), VERTICES
    )


def pandas(function, name="pandas", **options):
    return [Peer(name, f"benchmarks.peers.readers:{function}", options)]


def reader(name, peers=(), job="read", sizes=EDGES, **options):
    def arguments(edges):
        return dict(format=name, edges=edges) | options

    job, prepare = f"benchmarks.jobs.readers:{job}", "benchmarks.jobs.files:prepare"
    return sized(f"readers/{name}", job, arguments, sizes, peers, prepare=prepare, tolerance=1e-6)


def saved(name, arguments, sizes, peers=()):
    job, prepare = "benchmarks.jobs.figures:saved", "benchmarks.jobs.figures:prepare"
    return sized(f"figures/{name}", job, arguments, sizes, peers, prepare=prepare)


def of_flow(name, settings, peers=()):
    def arguments(saves):
        return dict(settings=settings | {"process.vertices": 20, "solver.save_at": saves})

    return saved(name, arguments, (20, 200, 2000), peers)


def of_tasks(classes):
    settings = TODAY | adam(5) | {"model.kind": "sgc"}
    return dict(settings=settings, source="tasks", vertices=2000, classes=classes)


def of_process(name):
    job, sizes = "benchmarks.jobs.figures:of_process", (200, 2000, 20_000)
    return sized(f"figures/{name}", job, lambda n: dict(name=name, vertices=n), sizes)


SBM = dict(kind="drift", degree=20.0)
STILL = SBM | dict.fromkeys(("feature_drift", "edge_drift", "vertex_drift", "concept_drift"), 0.0)
SCIPY = [Peer("SciPy, given the graph", "benchmarks.peers.numerics:physics")]
WRAPPERS = ("rotating", "abrupt", "gradual", "recurring", "arrivals", "markov-edges")
TASKS = ("class-incremental", "task-incremental", "domain-incremental", "class-stream")
MANY_EVENTS = (50_000, 500_000, 5_000_000)
CASES = [
    generator("drift", dict(degree=20.0)),
    generator("verg", dict(candidates=20)),
    generator("preferential-attachment", dict(degree=20.0)),
    generator("forest-fire", dict(forward=0.36, backward=0.32)),
    *(generator(kind, inner=SBM) for kind in WRAPPERS),
    generator("blended", inner=dict(kind="preferential-attachment")),
    *(generator(kind, inner=STILL, peers=SCIPY) for kind in ("heat", "kuramoto")),
    *map(on_data, (*TASKS, "static")),
    on_data("time-incremental", times=0),
    *(on_data(kind, "events", "events", EDGES) for kind in ("events", "links")),
    on_data("link-labels", "ratings", "events", EDGES),
    sized(
        "processes/from-function",
        "benchmarks.jobs.processes:from_function",
        lambda vertices: dict(vertices=vertices),
        VERTICES,
    ),
    transform("drop-edge", "DropEdge"),
    transform("drop-node", "DropNode"),
    transform("feature-mask", "FeatureMask"),
    transform("feature-noise", "FeatureNoise"),
    transform("dummy-vertex", "DummyVertex"),
    transform("edge-switching", "EdgeSwitching"),
    transform("randomised-response", "RandomisedResponse", epsilon=10.0),
    reader("planetoid", [Peer("PyG", "benchmarks.pyg.readers:planetoid")]),
    reader("tu", [Peer("PyG", "benchmarks.pyg.readers:tu")]),
    reader("linqs", pandas("linqs")),
    reader("npz", pandas("npz", "SciPy")),
    reader("ogb", pandas("ogb")),
    reader("edge-list", pandas("edge_list")),
    reader("networkx", pandas("networkx", "NetworkX"), "from_networkx", format="edge-list"),
    reader("events", pandas("daily"), "daily", MANY_EVENTS),
    reader("text-events", pandas("daily"), "daily", MANY_EVENTS, format="events", text=True),
    reader("parquet", pandas("stream")),
    reader("sociopatterns", pandas("stream", columns=(1, 2, 0), sep=" ", header=None)),
    reader("jodie", pandas("stream", bipartite=True)),
    reader("dppin", pandas("dppin")),
    reader("snapshot-json", pandas("snapshot_json", "NumPy and pandas")),
    reader("snapshots"),
    of_flow(
        "value", {"output.terms": False}, [Peer("Matplotlib", "benchmarks.peers.figures:value")]
    ),
    of_flow("terms", {"model.kind": "sgc", "output.shifts": True}),
    saved("tasks", of_tasks, (4, 10, 100)),
    *map(of_process, ("degrees", "densification", "drift", "homophily", "time_curve")),
    sized(
        "figures/costates",
        "benchmarks.jobs.figures:costates",
        lambda vertices: dict(vertices=vertices),
        (20, 100, 1000),
    ),
]
