import collections
import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from gcl_dyn import InputError
from gcl_dyn.processes import Events, EventStream

KEY = jax.random.key(0)


@eqx.filter_jit
def _frames(process):
    pieces = jnp.arange(process.pieces)
    return jax.vmap(process.frame)(pieces, pieces + 0.5)


def frames(process):
    return jax.tree.map(np.asarray, _frames(process))


def visible(process):
    """For each piece, what its present vertices hold and the weighted edges, by the user's ids."""
    ids, held = process.vertex_ids.tolist(), frames(process)
    senders, receivers = (
        np.asarray(process.topology.senders),
        np.asarray(process.topology.receivers),
    )
    for k in range(process.pieces):
        weights = held.phi[k] * held.present[k, senders] * held.present[k, receivers]
        edges = {
            (ids[senders[e]], ids[receivers[e]]): [weights[e], *held.edge_x[k, e]]
            for e in np.flatnonzero(weights)
        }
        vertices = {
            ids[v]: [*held.x[k, v], *held.y[k, v], held.train[k, v], held.test[k, v]]
            for v in np.flatnonzero(held.present[k])
        }
        yield vertices, edges


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], atol=1e-12, err_msg=str(name))


def random_rows(seed, size=60, removals=True):
    """(source, target, time, weight, removed), with ties, loops, late arrivals and a lull."""
    rng = np.random.default_rng(seed)
    rows = [(0, 1, 0.0, 1.0, False)]
    for t in rng.choice([*np.arange(0, 3, 0.25), *np.arange(4, 7, 0.25)], size):
        source, target = rng.integers(3 + int(t), size=2).tolist()
        alone, removed = rng.random(2) < (0.15, 0.25 * removals)
        rows.append((source, None if alone else target, t, rng.uniform(1, 2), removed))
    return rows


def stream_of(rows, **options):
    sources, targets, times, weights, removed = zip(*rows, strict=True)
    return EventStream(sources, targets, times, weights=weights, removed=removed, **options)


def replay(rows, end, mode, directed, presence):
    """The graph at the end of the window that ends at `end`, one event at a time."""
    there, edges, met = set(), collections.Counter(), collections.defaultdict(list)
    for s, r, t, weight, removed in sorted(rows, key=lambda row: (row[2], row[4])):
        pairs = [] if r in (None, s) else [(s, r)] if directed else [(s, r), (r, s)]
        if t >= end:
            break
        if removed:
            there -= {s} if r is None else set()
            for pair in pairs if r is not None else [pair for pair in edges if s in pair]:
                edges[pair] = 0
            continue
        if presence == "seen" or t >= end - 1:
            there |= {s, r} - {None}
        for pair in pairs:
            kept = dict(window=t >= end - 1, cumulative=1, fading=0.5 ** ((end - t) / 2))[mode]
            edges[pair] += weight * kept
        for vertex in (s, r) if pairs else ():
            met[vertex].append((t >= end - 1, min(pairs)))
    counts = {}
    for vertex in there:
        now, ever = [p for recent, p in met[vertex] if recent], [p for _, p in met[vertex]]
        counts[vertex] = np.log1p([len(now), len(set(now)), len(ever), len(set(ever))])
    return counts, {pair: [w] for pair, w in edges.items() if w and set(pair) <= there}


# Each draw of events compiles anew, so each setting gets one.
SETTINGS = itertools.product(["window", "cumulative", "fading"], [False, True], ["seen", "active"])


@pytest.mark.parametrize(("seed", "setting"), [*enumerate(SETTINGS)])
def test_matches_a_replay_of_the_events(seed, setting):
    mode, directed, presence = setting
    rows = random_rows(seed)
    options = dict(mode=mode, directed=directed, presence=presence)
    life = dict(half_life=2) if mode == "fading" else {}
    process = Events(stream_of(rows), 1, key=KEY, **options, **life)
    for k, (vertices, edges) in enumerate(visible(process)):
        counts, weights = replay(rows, k + 1, **options)
        assert_same(edges, weights)
        assert_same({v: row[:4] for v, row in vertices.items()}, counts)
        for vertex, row in vertices.items():
            following = [r for r in rows if k + 1 <= r[2] < k + 2 and not r[4]]
            events = sum(vertex in r[:2] for r in following if r[1] not in (None, r[0]))
            assert row[4] == pytest.approx(np.log1p(events))


def described(rows, until=np.inf):
    rng = np.random.default_rng(1)
    index = pd.MultiIndex.from_product([range(10), np.arange(0, 7, 0.7)])
    features = pd.DataFrame(rng.normal(size=(len(index), 2)), index)[rng.random(len(index)) < 0.6]
    labels = pd.Series(rng.normal(size=len(index)), index)[rng.random(len(index)) < 0.3]
    features, labels = (t[t.index.get_level_values(1) < until] for t in (features, labels))
    rows = [row for row in rows if row[2] < until]
    return stream_of(rows, features=features, labels=labels, edge_x=[row[2:4] for row in rows])


@pytest.mark.parametrize("mode", ["window", "fading"])
def test_the_future_changes_nothing_in_the_past(mode):
    options = dict(mode=mode, structural=True, time_encoding=2, key=KEY)
    whole, early = (Events(described(random_rows(3), t), 1, **options) for t in (np.inf, 3))
    assert early.pieces == 3 < whole.pieces
    assert early.vertex_ids.tolist() == whole.vertex_ids[: early.topology.vertices].tolist()
    assert early.topology.vertices < whole.topology.vertices
    for first, second in zip(visible(early), visible(whole), strict=False):
        assert_same(first[0], second[0])
        assert_same(first[1], second[1])


@pytest.mark.parametrize("presence", ["seen", "active"])
def test_an_arrival_changes_presence_alone(presence):
    stream = described(random_rows(5, 30, removals=False))
    process = Events(stream, 1, structural=True, presence=presence, key=KEY)
    held, arrivals = frames(process), 0
    ends = np.stack([process.topology.senders, process.topology.receivers])
    for k, v in np.argwhere(np.diff(held.present, axis=0) > 0):
        arrivals += 1
        for array in (held.x, held.y, held.train):
            np.testing.assert_array_equal(array[k, v], array[k + 1, v])
        edges = (ends == v).any(0) & held.present[k + 1, ends].all(0)
        np.testing.assert_array_equal(held.phi[k, edges], held.phi[k + 1, edges])
    assert arrivals > 2


def test_only_the_declared_fields_vary():
    labels = pd.Series(list("aab"), ["x", "y", "z"])
    features = pd.DataFrame({"age": [10, 30, 1000]}, ["x", "y", "z"])
    stream = EventStream(["x", "z"], ["y", "y"], [0, 1], features=features, labels=labels)
    process = Events(stream, 1, split=(1, 0, 0))
    held = frames(process)
    assert process.outline.varying == ("phi", "present")
    assert process.class_names == ["a", "b"]
    # The late arrival has no say in the scaling.
    np.testing.assert_allclose(held.x[..., 0], [[-1, 1, 98]] * 2)
    np.testing.assert_array_equal(held.y.argmax(-1), [[0, 0, 1]] * 2)
    assert frames(Events(stream, 1, scale=False, key=KEY)).x[0, 2, 0] == 1000


def test_labels_hold_until_they_change():
    labels = pd.Series({("a", 1.5): "ill", ("a", 3.0): "well", ("b", 0.0): "well"})
    process = Events(EventStream(["a"] * 2, ["b"] * 2, [0, 3], labels=labels), 1, split=(1, 0, 0))
    held = frames(process)
    np.testing.assert_array_equal(held.train[:, 0], [0, 1, 1, 1])
    np.testing.assert_array_equal(held.y[1:, 0].argmax(-1), [0, 0, 1])


def test_edge_features_are_means_followed_by_the_encoded_age():
    stream = EventStream([1] * 3, [2] * 3, [0, 0.75, 3], edge_x=[[2], [4], [9]])
    held = frames(Events(stream, 1, mode="cumulative", weights="log", time_encoding=2, key=KEY))
    angles = np.outer([0.25, 1.25, 2.25], [np.pi, np.pi / 1000])
    waves = np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(2)
    np.testing.assert_allclose(held.edge_x[:, 0], np.column_stack([[3] * 3, waves]))
    np.testing.assert_allclose(held.phi, np.log(3))


def test_weights_can_fade_continuously():
    process = Events(EventStream([1, 1], [2, 2], [0, 3]), 1, mode="fading", hold=False, key=KEY)
    np.testing.assert_allclose(frames(process).phi[:, 0], 0.5 ** np.array([1.5, 2.5, 3.5]))
    velocity = eqx.filter_jit(process.velocity)(jnp.array(1), jnp.array(1.5))
    np.testing.assert_allclose(velocity["phi"], -np.log(2) * 0.5**2.5)


def test_dates_reach_the_clock():
    dates = pd.to_datetime(["2024-03-01 22:00", "2024-03-02 01:00", "2024-03-04 00:00"])
    process = Events(EventStream([1, 2, 3], [2, 3, 1], dates), "1d", key=KEY)
    clock = process.outline.clock
    assert (clock.date, clock.unit, clock.seconds) == ("2024-03-01T00:00:00", "day", 86400)
    assert clock.origin == (dates[0] - pd.Timestamp(0)).days
    assert process.breakpoints.tolist() == [0, 1, 2, 3]


def test_decimal_windows_are_not_cut_by_rounding():
    times = np.round(np.arange(30) * 0.1, 1)
    held = frames(Events(EventStream([1] * 30, [2] * 30, times), 0.1, key=KEY))
    np.testing.assert_array_equal(held.phi, np.ones((29, 2)))


def test_ids_survive_jit_and_compile_nothing_new():
    traces = []

    @eqx.filter_jit
    def through(process):
        traces.append(1)
        return process

    for a, b in (("Ann", "Zoë"), (7, 2**60)):
        process = through(Events(EventStream([a, b], [b, None], [0, 1]), 1, key=KEY))
        assert process.vertex_ids.tolist() == [a, b]
    assert len(traces) == 1


def test_storage_follows_the_events_and_the_split_its_shares():
    stream = EventStream(np.arange(2000), np.arange(2000) + 1, np.arange(2000))
    process, other = (Events(stream, 1, key=jax.random.key(i)) for i in (0, 1))
    assert sum(leaf.size for leaf in jax.tree.leaves(process)) < 200 * len(stream)
    np.testing.assert_array_equal(np.asarray(process.split)[:, :2000].sum(1), [1200, 400, 400])
    assert (process.training_vertices() != other.training_vertices()).any()
    assert 20 <= Events(stream, key=KEY).pieces <= 50
    assert Events(EventStream([1, 1], [1, 1], [-3, 0]), key=KEY).graph(0.0).n_edge == 0


def test_a_category_in_no_event_is_no_vertex():
    sources = pd.Categorical(["b", "a"], ["unused", "a", "b"])
    stream = EventStream(sources, pd.Categorical(["c", None]), [1, 0])
    assert stream.ids.tolist() == ["a", "b", "c"]
    assert (stream.senders.tolist(), stream.receivers.tolist()) == ([0, 1], [-1, 2])


def test_single_precision():
    with jax.enable_x64(False):
        process = Events(described(random_rows(0)), 1, mode="fading", time_encoding=1, key=KEY)
        assert {leaf.dtype for leaf in jax.tree.leaves(frames(process))} == {np.dtype("float32")}


class TestAugmentations:
    stream = EventStream(np.arange(4000), np.arange(4000) + 4000, np.arange(4000.0))

    def test_perturbed_times(self):
        moved = self.stream.perturb_times(3, key=KEY)
        assert (np.diff(moved.times) >= 0).all()
        assert np.std(moved.times - moved.ids[moved.senders]) == pytest.approx(3, rel=0.05)
        assert moved.times[0] >= 0 and moved.times[-1] <= 3999

    def test_removed_events(self):
        assert len(self.stream.remove_events(0.25, key=KEY)) == pytest.approx(3000, abs=100)

    def test_added_events_join_no_new_pair(self):
        grown = self.stream.add_events(0.5, 10, key=KEY)
        assert len(grown) == 6000 and len(np.unique(grown.times)) > 5900
        assert (grown.ids[grown.receivers] - grown.ids[grown.senders] == 4000).all()

    def test_zero_strength_is_the_identity(self):
        same = self.stream.perturb_times(0, key=KEY).remove_events(0, key=KEY)
        same = same.add_events(0, 1, key=KEY)
        np.testing.assert_array_equal(same.times, np.arange(4000))
        np.testing.assert_array_equal(same.senders, self.stream.senders)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(window="1d"), "plain numbers"),
        (dict(window="1m"), "span such as"),
        (dict(window=0), "window must be above 0"),
        (dict(window=1e-9), "the limit is 100,000"),
        (dict(window=100), "one window"),
        (dict(half_life=2), "apply to mode 'fading'"),
        (dict(mode="fading", hold="no"), "hold must be true or false"),
        (dict(target="labels"), "has none"),
        (dict(split=(0.5, 0.5)), "three fractions"),
        (dict(key=None), "needs a key"),
        (dict(time_encoding=10**13), r"would need .* GB"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        Events(EventStream([1, 2], [2, 3], [0, 5]), **(dict(window=1, key=KEY) | options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(times=[0, np.nan]), "times must be finite, but row 1"),
        (dict(weights=[1, -1]), "at least 0, but row 1"),
        (dict(sources=[1, None]), "lacks an id in row 1"),
        (dict(dated="no"), "dated must be true or false"),
        (dict(targets=[1]), "must list 2 ids"),
        (dict(labels=pd.Series({"p": 1})), "No id in labels"),
        (dict(labels=pd.Series([0, 1], [1, 1])), "two rows for 1"),
    ],
)
def test_bad_streams(options, message):
    with pytest.raises(InputError, match=message):
        EventStream(**(dict(sources=[1, 2], targets=[2, 3], times=[0, 1]) | options))
