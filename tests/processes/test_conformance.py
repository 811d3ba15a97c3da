"""What the solvers rely on, for every process. With GCL_DYN_SLOW=1 both solve each one."""

import functools
import inspect
import itertools
import os

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import gcl_dyn
from gcl_dyn import processes as p
from gcl_dyn.graphs import SPLITS, dense
from gcl_dyn.processes import transforms as tr
from tests.processes.helpers import KEY, OTHER, adjacency, frames, random_graph, same, sbm

SMALL = dict(vertices=12, horizon=2.0, features=4, classes=3, pieces=2)


def snapshots(interpolation):
    """Every field changes, and labels come and go."""
    rng = np.random.default_rng(0)
    held_out = np.arange(5) == 4
    return p.Snapshots(
        [1.0, 2.0, 3.5],
        rng.normal(size=(3, 5, 2)),
        np.array([[0, 1, -1, 0, 1], [1, -1, 0, 0, 1], [0, 0, 1, 1, 0]]),
        [0, 1, 2, 3],
        [1, 0, 3, 4],
        phi=rng.random((3, 4)),
        edge_x=rng.normal(size=(3, 4, 1)),
        present=rng.random((3, 5)),
        test=held_out,
        interpolation=interpolation,
    )


def from_function():
    def path(t):
        x = jnp.sin(t * np.arange(1.0, 7.0)).reshape(3, 2) + (t >= 1)
        return gcl_dyn.graph(x, [0, 1], [1, 2], x[:, :1] ** 2, phi=jnp.stack([t, 2 - t]))

    return p.FromFunction(path, [0, 1, 2])


def tasks(key):
    x = scipy.sparse.random_array((12, 128), density=0.05, rng=np.random.default_rng(0))
    return p.ClassIncremental(random_graph(x=x), key=key)


def padded():
    data = p.labelled(random_graph(), None)
    y = data.y[:, None] == np.arange(data.classes)
    return p.Padded(data, y, dict(train=np.ones(len(y))), True, p.Room().holding(data, len(y)))


def stream(**options):
    sources, targets = np.random.default_rng(0).integers(10, size=(2, 30))
    return p.EventStream(sources, targets, np.arange(30.0), **options)


def events(key, **options):
    return p.Events(stream(), 10, key=key, **options)


def swirl(t, z):
    return jnp.sin(t + z[:, ::-1])


def augmentations():
    return tr.Compose(tr.DropEdge(), tr.DropNode(), tr.FeatureMask(), tr.FeatureNoise())


# Each maps a key to a process. The first group has nothing random.
FIXED = {
    "snapshots held": lambda key: snapshots("hold"),
    "snapshots linear": lambda key: snapshots("linear"),
    "snapshots of graphs": lambda key: p.Snapshots.from_graphs(
        [random_graph(8, 10), random_graph()]
    ),
    "padded": lambda key: padded(),
    "function": lambda key: from_function(),
    "static": lambda key: p.Static(random_graph(), 2.0),
    "gradual": lambda key: p.Gradual(snapshots("hold")),
    "recurring": lambda key: p.Recurring(snapshots("linear"), 2, mirror=True),
    "blended": lambda key: p.Blended(snapshots("hold")),
    "link labels": lambda key: p.LinkLabels(stream(edge_x=np.arange(-15, 15)[:, None]), 10),
}
CASES = FIXED | {
    "tasks": tasks,
    "known tasks": lambda key: p.TaskIncremental(
        random_graph(), between=True, future=True, key=key
    ),
    "domains": lambda key: p.DomainIncremental(random_graph(), np.arange(12) % 2, key=key),
    "edges in time": lambda key: p.TimeIncremental(random_graph(), 2, edge_y=np.ones(40), key=key),
    "class stream": lambda key: p.ClassStream(random_graph(), 3, between=False, key=key),
    "links": lambda key: p.Links(stream(), 10, negatives=2, key=key),
    "events": events,
    "events fading": lambda key: events(key, mode="fading", hold=False, time_encoding=1),
    "sbm": sbm,
    "verg": lambda key: p.VERG(**SMALL, candidates=4, key=key),
    "verg ode": lambda key: p.VERG(**SMALL, candidates=4, motion=swirl, edges="binary", key=key),
    "forest fire": lambda key: p.ForestFire(**SMALL, capacity=66, key=key),
    "preferential": lambda key: p.PreferentialAttachment(**SMALL, interpolation="linear", key=key),
    "rotating": lambda key: p.Rotating(tasks(key), key=key),
    "rotating labels": lambda key: p.Rotating(sbm(key), 1.0, "targets", key=key),
    "abrupt": lambda key: p.Abrupt(sbm(key)),
    "gradual tasks": lambda key: p.Gradual(tasks(key)),
    "markov": lambda key: p.MarkovEdges(sbm(key), pieces=2, key=key),
    "arrivals": lambda key: p.Arrivals(
        snapshots("linear"), pieces=2, interpolation="linear", key=key
    ),
    "heat": lambda key: p.Heat(p.Abrupt(sbm(key)), features=2, pieces=3, key=key),
    "kuramoto": lambda key: p.Kuramoto(sbm(key), pieces=2, key=key),
    "augmented": lambda key: augmentations().wrap(tasks(key), key=key, redraw=True),
    "augmented once": lambda key: tr.DropNode().wrap(tasks(key), key=key),
    "dummy": lambda key: tr.DummyVertex().wrap(tasks(key)),
    "switched": lambda key: tr.EdgeSwitching().wrap(tasks(key), key=key),
    "randomised": lambda key: tr.RandomisedResponse(1.0).wrap(snapshots("linear"), key=key),
}


# A solve takes seconds to compile, so by default every class is solved once, in a few chains.
CHAINS = {
    "tasks, faded, repeated": lambda key: p.Recurring(p.Gradual(tasks(key)), 2),
    "events, blended": lambda key: p.Blended(events(key), 1.0),
    "sbm, turning over, oscillating": lambda key: p.Kuramoto(built("markov"), pieces=2, key=key),
    "verg, held, heated": lambda key: p.Heat(p.Abrupt(built("verg")), pieces=2, key=key),
    "fire, switched, with a dummy": lambda key: tr.DummyVertex().wrap(
        tr.EdgeSwitching().wrap(p.Arrivals(built("forest fire"), 0.9, pieces=2, key=key), key=key)
    ),
    "static, rotating, as a function": lambda key: tr.DropEdge().wrap(
        p.FromFunction(p.Rotating(built("static"), key=key).graph, [0, 2]), key=key
    ),
}
SOLVERS = dict(flow=None, stackelberg=gcl_dyn.Stackelberg())
# The solvers take turns, and both meet the one chain that holds still on its pieces.
SOLVED = [*zip(CHAINS, itertools.cycle(SOLVERS)), ("fire, switched, with a dummy", "stackelberg")]
if os.environ.get("GCL_DYN_SLOW"):
    SOLVED = [*itertools.product(CASES | CHAINS, SOLVERS)]


@functools.cache
def built(name):
    return (CASES | CHAINS)[name](KEY)


@eqx.filter_jit
def read(process, pieces, times):
    def at(piece, t):
        frame = process.frame(piece, t)
        return frame.replace(x=dense(frame.x)), process.velocity(piece, t)

    return jax.lax.map(lambda both: at(*both), (pieces, times))


def sampled(process, shares):
    """Frames and velocities, with the axes (piece, share of the piece)."""
    starts, lengths = process.breakpoints[:-1, None], np.diff(process.breakpoints)[:, None]
    times = starts + lengths * shares[None]
    pieces = np.repeat(np.arange(process.pieces, dtype=np.int32), len(shares))
    found = jax.device_get(read(process, pieces, times.ravel()))
    return jax.tree.map(lambda a: a.reshape(times.shape + a.shape[1:]), found)


def check_values(process, frames):
    outline, vertices, edges = process.outline, process.topology.vertices, process.topology.edges
    shapes = dict(x=(vertices, outline.features), present=(vertices,), phi=(edges,))
    targets = process.topology.labels
    shapes |= dict.fromkeys(SPLITS, (targets,)) | dict(y=(targets, outline.outputs))
    assert {name: a.shape[2:] for name, a in frames.select(shapes).items()} == shapes
    assert frames.edge_x.shape[2:-1] == (edges,)
    assert all(a.dtype == np.float64 and np.isfinite(a).all() for a in jax.tree.leaves(frames))
    assert frames.phi.min() >= 0
    assert all(0 <= a.min() <= a.max() <= 1 for a in frames.select(("present", *SPLITS)).values())
    labelled = frames.train + frames.validation + frames.test
    assert labelled.max() <= 1 + 1e-12
    if outline.classes:
        assert frames.y.min() >= 0
        np.testing.assert_allclose(frames.y.sum(-1)[labelled > 0], 1)
    assert outline.splits == tuple(name for name in SPLITS[1:] if getattr(frames, name).any())
    if (trains := process.training_vertices()) is not None:
        assert not frames.train[..., ~trains].any()


def check_outline(process, frames):
    outline = process.outline
    for name, array in vars(frames).items():
        if ("train" if name in SPLITS else name) not in outline.varying:
            assert (array == array[:1, :1]).all(), f"{name} varies"
        if outline.hold:
            assert (array == array[:, :1]).all(), f"{name} moves on a piece"
        if outline.continuous:
            if name == "y":  # a label without weight may be exchanged
                array = array * (frames.train + frames.validation + frames.test)[..., None]
            np.testing.assert_allclose(array[:-1, -1], array[1:, 0], atol=1e-9, err_msg=name)
    if outline.disjoint:
        there, topology = frames.present.any(1), jax.device_get(process.topology)
        assert there.sum(0).max() == 1
        assert (there[:, topology.senders] == there[:, topology.receivers]).all()


@pytest.mark.parametrize("name", CASES)
def test_a_process_conforms(name):
    process, step = built(name), 1e-5
    nodes = (1 - np.cos(np.pi * np.arange(41) / 40)) / 2
    shares = np.concatenate([[0, 0.3 - step, 0.3, 0.3 + step], nodes])
    frames, velocities = sampled(process, shares)
    lengths = np.diff(process.breakpoints)
    assert (lengths > 0).all() and process.outline.steps >= 1
    check_values(process, frames)
    check_outline(process, frames)

    assert set(velocities) == set(process.outline.varying)
    for field, velocity in velocities.items():
        values = getattr(frames, field)
        difference = (values[:, 3] - values[:, 1]).T / (2 * step * lengths)
        np.testing.assert_allclose(velocity[:, 2].T, difference, atol=1e-6, err_msg=field)
        # A jump or a kink inside a piece would keep the high Chebyshev terms from dying away.
        series = np.moveaxis(values[:, 4:], 1, 0).reshape(len(nodes), -1)
        terms = np.polynomial.chebyshev.chebfit(2 * nodes - 1, series, len(nodes) - 1)
        assert np.abs(terms[-4:]).max(initial=0) < 1e-7, f"{field} is not smooth"

    assert same(CASES[name](KEY), process)
    if name not in FIXED:
        other = CASES[name](OTHER)
        assert not same(other, process)
        assert other.outline == process.outline
        assert jax.tree.map(np.shape, other) == jax.tree.map(np.shape, process)


def loss(process, weights, times):
    """The squared loss of one-hop SGC, from dense matrices."""
    stacked = frames(process, times)
    matrices = adjacency(process, stacked) + np.eye(process.topology.vertices)
    scale = matrices.sum(2, keepdims=True) ** -0.5
    errors = scale * (matrices @ (scale * stacked.x)) @ weights - stacked.y
    mass = stacked.present * stacked.train
    return (mass * (errors**2).sum(2) / 2).sum(1) / mass.sum(1)


@pytest.mark.parametrize(("name", "solver"), SOLVED)
def test_a_solver_learns_and_reports_the_true_cost(name, solver):
    process = built(name)
    model = gcl_dyn.models.SGC(process.features, process.outputs, 1, bias=False, init="zeros")
    cost = gcl_dyn.Cost(loss="squared", memory="integral", current=0, ridge=0)
    solution = gcl_dyn.solve(process, model, cost, solver=SOLVERS[solver])

    nodes, shares = np.polynomial.legendre.leggauss(24)
    halves = np.diff(process.breakpoints)[:, None] / 2
    times = (process.breakpoints[:-1, None] + halves * (1 + nodes)).ravel()
    learnt = np.asarray(solution.weights)[-1].reshape(process.features, process.outputs)
    before, after = (
        (halves * shares).ravel() @ loss(process, w, times) for w in (0 * learnt, learnt)
    )
    assert float(solution.cost[-1]) == pytest.approx(after, rel=1e-4)
    assert after < before and 0 < solution.value[0] < np.inf


def classes_within(process):
    inner = getattr(process, "process", None)
    if isinstance(process, p.FromFunction):
        inner = process.function.__self__
    return {type(process)} | (set() if inner is None else classes_within(inner))


def every_class():
    exported = {getattr(p, name) for name in p.__all__} | {*p.AbstractProcess.__subclasses__()}
    kinds = {c for c in exported if inspect.isclass(c) and issubclass(c, p.AbstractProcess)}
    own = {c for c in kinds if c.__module__.startswith(p.__name__)}
    return {c for c in own if "Abstract" not in c.__name__}


def test_no_process_is_left_out():
    assert every_class() <= {type(built(name)) for name in CASES}
    chained = {kind.frame for name in CHAINS for kind in classes_within(built(name))}
    chained.add(p.Links.frame)  # pairs need another model, and are solved in test_links
    chained.add(p.Padded.frame)  # solved in test_online
    assert {kind.frame for kind in every_class()} <= chained


def test_a_batch_of_keys_gives_the_paths_of_each():
    def build(key):
        grown = p.PreferentialAttachment(**SMALL, key=key)
        drifting = p.Arrivals(p.MarkovEdges(p.Gradual(grown), key=key), key=key)
        drifting = tr.DropEdge().wrap(p.Rotating(drifting, key=key), key=key)
        verg = p.VERG(**SMALL, candidates=4, key=key)
        return tr.DummyVertex().wrap(drifting), p.Heat(verg, pieces=2, key=key), sbm(key)

    batch = eqx.filter_jit(eqx.filter_vmap(build))(jnp.stack([KEY, OTHER]))
    leaves = (jax.tree.leaves(eqx.filter(tree, eqx.is_array)) for tree in (batch, build(OTHER)))
    for stacked, alone in zip(*leaves, strict=True):
        np.testing.assert_allclose(np.asarray(stacked)[1], alone, atol=1e-9)


def test_augmentations_act_on_each_minibatch():
    process = built("tasks")
    model = gcl_dyn.models.SGC(process.features, process.outputs, key=KEY)

    def weights(edges=0, vertices=0, entries=0, noise=0):
        parts = tr.DropEdge(edges), tr.DropNode(vertices), tr.FeatureMask(entries)
        solver = gcl_dyn.Stackelberg(augment=tr.Compose(*parts, tr.FeatureNoise(noise)))
        return np.asarray(gcl_dyn.solve(process, model, solver=solver).weights)

    for name in ("edges", "vertices", "entries", "noise"):
        assert np.abs(weights(**{name: 0.5}) - weights()).max() > 1e-3, name
