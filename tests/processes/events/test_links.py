import jax
import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import gcl_dyn
from gcl_dyn import InputError, models
from gcl_dyn.processes import Events, EventStream, LinkLabels, Links
from tests.processes.helpers import KEY, OTHER, adjacency, frames, same


def random_events(seed=0, size=80):
    """Sources, targets and whole times, in order. Ids keep arriving, and some events are loops."""
    rng = np.random.default_rng(seed)
    times = np.sort(np.append(0, rng.integers(40, size=size - 1)))
    return *rng.integers(8 + times // 5, size=(2, size)), times


def targets(process):
    """The piece, source and destination of each target, by the stream's own ids."""
    pairs, ids = jax.device_get(process.topology.targets), process.vertex_ids
    return np.stack([np.asarray(process.task), ids[pairs.senders], ids[pairs.receivers]], axis=1)


def met(events, first, last, directed=False):
    sources, ends, times = events
    within = (first <= times // 10) & (times // 10 <= last) & (sources != ends)
    pairs = set(zip(sources[within].tolist(), ends[within].tolist(), strict=True))
    return pairs if directed else pairs | {(d, s) for s, d in pairs}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 6), st.booleans(), st.sampled_from([0, 1]))
def test_links_and_rivals_match_their_definition(seed, negatives, directed, historical):
    events, rivals = random_events(seed), ("random", "historical")[historical]
    options = dict(negatives=negatives, rivals=rivals, directed=directed, key=KEY)
    process = Links(EventStream(*events), 10, **options)
    runs = targets(process).reshape(-1, 1 + negatives, 3)
    assert (runs[..., :2] == runs[:, :1, :2]).all() and process.pieces == 3
    np.testing.assert_array_equal(np.argmax(process.y, 1), ([1] + [0] * negatives) * len(runs))
    for piece in range(3):
        known = {*np.array(events[:2])[:, events[2] // 10 <= piece].flat}
        ahead, past = met(events, piece + 1, piece + 1, directed), met(events, 0, piece, directed)
        free = {s: {d for d in known if (s, d) not in ahead} - {s} for s in known}
        links = []
        for run in runs[runs[:, 0, 0] == piece].tolist():
            (_, source, end), others = run[0], {d for _, _, d in run[1:]}
            assert len(others) == negatives and others <= free[source] and {end} <= known
            former = {d for d in free[source] if (source, d) in past}
            assert not historical or len(others & former) == min(negatives, len(former))
            links += [(source, end)] + [(end, source)] * (not directed)
        # Unless it is directed, either end may be the source that needs the rivals.
        roomy = {s for s in known if len(free[s]) >= negatives}
        sure = {(s, d) for s, d in ahead if s in roomy and d in (known if directed else roomy)}
        assert len(links) == len({*links}) and sure <= {*links} <= ahead


def test_random_rivals_are_uniform_and_depend_on_the_key():
    first = [(i, i + 1, 0) for i in range(0, 10, 2)]
    stream = EventStream(*np.array(first + [(4, 7, t) for t in range(1, 301)]).T)
    process, other = (Links(stream, 1, negatives=3, key=key) for key in (KEY, OTHER))
    counts = np.bincount(targets(process)[:, 2])
    assert counts[[4, 7]].tolist() == [0, 300]
    assert scipy.stats.chisquare(np.delete(counts, [4, 7])).pvalue > 0.01
    assert not same(process, other) and jax.tree.structure(process) == jax.tree.structure(other)
    assert jax.tree.map(np.shape, process) == jax.tree.map(np.shape, other)


def test_a_removed_vertex_is_neither_linked_nor_a_rival():
    sources, ends = [0, 2, 4, 4, 0, 0, 2], [1, 3, 5, None, 2, 4, 3]
    stream = EventStream(sources, ends, [0, 0, 0, 0.5, 1, 1, 1], removed=[0, 0, 0, 1, 0, 0, 1])
    link, *rivals = targets(Links(stream, 1, negatives=3, key=KEY)).tolist()
    assert link == [0, 0, 2] and sorted(rivals) == [[0, 0, 1], [0, 0, 3], [0, 0, 5]]


EVENTS, METRICS = random_events(), ("mrr", "auc")
RATINGS = np.random.default_rng(1).choice([-2.0, 1.0, 3.0], (80, 1))


def rated(until=40):
    early = EVENTS[2] < until
    return EventStream(*(column[early] for column in EVENTS), edge_x=RATINGS[early])


def test_a_piece_shows_the_graph_so_far_and_trains_its_own_runs():
    process = Links(rated(), 10, negatives=2, key=KEY)
    events = Events(rated(), 10, mode="cumulative", weights="log", key=KEY)
    found, expected = frames(process, range(3)), frames(events, range(3))
    assert same(*(f.select(("x", "phi", "edge_x", "present")) for f in (found, expected)))
    np.testing.assert_array_equal(found.train, np.arange(3)[:, None] == np.asarray(process.task))
    pairs = jax.device_get(process.topology.targets)
    weights = adjacency(process, found)[process.task, pairs.receivers, pairs.senders]
    np.testing.assert_array_equal(pairs.edge >= 0, weights > 0)
    own = found.phi[process.task, pairs.edge]
    np.testing.assert_array_equal(own[pairs.edge >= 0], weights[weights > 0])


@pytest.mark.parametrize("rivals", ["random", "historical", None])
def test_later_events_change_no_earlier_piece(rivals):
    def early_part(stream):
        options = dict(negatives=3, rivals=rivals, key=KEY)
        process = Links(stream, 10, **options) if rivals else LinkLabels(stream, 10)
        found, edge = frames(process, range(2)), np.asarray(process.topology.targets.edge)
        task, matrices = np.asarray(process.task), adjacency(process, found)
        early, there = task < 2, found.present > 0
        own = np.where(edge[early, None] < 0, np.nan, found.edge_x[task[early], edge[early]])
        graph = found.x[there], np.argwhere(matrices), matrices[matrices > 0]
        return *graph, targets(process)[early], found.y[0, early], own

    for whole, part in zip(early_part(rated()), early_part(rated(30)), strict=True):
        np.testing.assert_array_equal(whole, part)


@pytest.mark.parametrize("windows", [None, 1])
def test_the_edge_bank_scores_what_it_remembers(windows):
    process = Links(rated(), 10, negatives=2, key=KEY)
    for piece, scores in enumerate(np.stack([process.edge_bank(windows, m) for m in METRICS], 1)):
        bank = met(EVENTS, 0 if windows is None else piece, piece)
        runs = np.reshape([(s, d) in bank for k, s, d in targets(process) if k == piece], (-1, 3))
        low, high = (scipy.stats.rankdata(~runs, way, axis=1)[:, 0] for way in ("min", "max"))
        mrr = np.mean([np.mean(1 / np.arange(a, b + 1)) for a, b in zip(low, high, strict=True)])
        auc = (1 + runs[:, 0].mean() - runs[:, 1:].mean()) / 2
        np.testing.assert_allclose(scores, [mrr, auc])


def test_each_event_of_the_next_window_is_labelled_by_its_value():
    arrival = {}
    for source, end, time in zip(*EVENTS, strict=True):
        arrival = {source: time // 10, end: time // 10} | arrival
    expected = sorted(
        [t // 10 - 1, s, d, rating]
        for s, d, t, rating in zip(*EVENTS, RATINGS[:, 0], strict=True)
        if s != d and max(arrival[s], arrival[d]) < t // 10
    )
    values, signs = LinkLabels(rated(), 10, regression=True), LinkLabels(rated(), 10, threshold=1)
    assert sorted(np.hstack([targets(values), values.y]).tolist()) == expected
    np.testing.assert_array_equal(np.argmax(signs.y, 1), np.asarray(values.y)[:, 0] == 3)
    assert signs.outline.classes and not values.outline.classes


def test_a_learner_finds_out_that_partners_meet_again():
    sources = np.tile(np.arange(0, 12, 2), 4)
    process = Links(EventStream(sources, sources + 1, np.arange(24)), 6, negatives=3, key=KEY)
    model = models.EdgeHead(models.SGC(4, 2, 1, key=KEY), 2, init="zeros")
    solver = gcl_dyn.Stackelberg(descent_steps=10, learning_rate=0.05)
    forecast = gcl_dyn.solve(process, model, solver=solver).forecast()
    np.testing.assert_allclose(forecast, [np.mean(1 / np.arange(1, 5)), 1, 1])
    np.testing.assert_allclose(process.edge_bank(), 1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Links(gcl_dyn.graph([[1.0]], [], [], [0]), key=KEY), "needs an EventStream"),
        (lambda: Links(rated(), 10, negatives=0, key=KEY), "negatives must be a whole number"),
        (lambda: Links(rated(), 10, negatives=50, key=KEY), "or lower negatives"),
        (lambda: Links(rated(), 10, negatives=10**12, key=KEY), "would need"),
        (lambda: Links(rated(), 10, rivals="hard", key=KEY), "rivals must be one of"),
        (lambda: Links(rated(), 100, key=KEY), "one window"),
        (lambda: Links(rated(), 10, negatives=2, key=KEY).edge_bank(0), "windows must be"),
        (lambda: Links(rated(), 10, negatives=2, key=KEY).edge_bank(1, "mae"), "are classes"),
        (lambda: LinkLabels(rated(), 10, column=1), "the events have 1 edge features"),
        (lambda: LinkLabels(rated(), 10, threshold=1, regression=True), "give one of them"),
        (lambda: LinkLabels(EventStream([0, 2], [1, 3], [0, 1], edge_x=[[1], [1]])), "No event"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(InputError, match=message):
        build()
