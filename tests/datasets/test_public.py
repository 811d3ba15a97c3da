"""The publishers' own files give their known counts."""

import json

import jax
import numpy as np
import pytest

from gcl_dyn.datasets import describe, fetch, names, read
from gcl_dyn.processes import ClassIncremental, Events

COUNTS = dict(
    planetoid_cora=dict(vertices=2708, edges=5278, features=1433, classes=7),
    planetoid_citeseer=dict(vertices=3327, edges=4552, features=3703, classes=6),
    linqs_cora=dict(vertices=2708, edges=5278, features=1433, classes=7),
    cora_ml=dict(vertices=2995, edges=8158, features=2879, classes=7),
    cora_ml_ppnp=dict(vertices=2995, edges=8158, features=2879, classes=7),
    citeseer_g2g=dict(vertices=4230, edges=5337, features=602, classes=6),
    coauthor_cs=dict(vertices=18333, edges=81894, features=6805, classes=15),
    coauthor_physics=dict(vertices=34493, edges=247962, features=8415, classes=5),
    MUTAG=dict(graphs=188, vertices=3371, edges=3721, features=7, edge_features=4, classes=2),
    PROTEINS=dict(graphs=1113, vertices=43471, edges=81044, features=4, classes=2),
    ENZYMES=dict(graphs=600, vertices=19580, edges=37282, features=21, classes=6),
    ogbg_molbace=dict(graphs=1513, vertices=51577, edges=55768, features=9, edge_features=3),
    collegemsg=dict(vertices=1899, events=59835, edges=13838, start="2004-04-15T14:56:01"),
    bitcoin_alpha=dict(vertices=3783, events=24186, edges=14124, end="2016-01-22T05:00:00"),
    sociopatterns_highschool2013=dict(vertices=327, events=188508, edges=5818, classes=9),
    sociopatterns_workplace2015=dict(vertices=217, events=78249, edges=4274, classes=12),
    dppin_breitkreutz=dict(vertices=869, events=39250, edges=13470, snapshots=36, features=1),
    england_covid=dict(vertices=129, snapshots=61),
    jodie_lastfm_excerpt=dict(vertices=11 + 34, events=39, features=2, end=41282),
)


@pytest.mark.parametrize("name", COUNTS)
def test_counts(data, name):
    found = json.loads(json.dumps(describe(data / name)))
    assert {key: found[key] for key in COUNTS[name]} == COUNTS[name]


@pytest.mark.parametrize(
    "file",
    [
        "planetoid_cora/ind.cora.x",
        "linqs_cora/cora.cites",
        "MUTAG/MUTAG_A.txt",
        "collegemsg/CollegeMsg.txt.gz",
        "sociopatterns_workplace2015/workplace_InVS15_tij.dat.gz",
    ],
)
def test_a_file_stands_for_its_folder(data, file):
    assert describe(data / file) == describe((data / file).parent)


def test_checksums(data):
    assert [fetch(name, data, download=False).name for name in names()] == names()


@pytest.mark.parametrize(
    ("name", "entries"), dict(linqs_cora=5429, cora_ml=8416, coauthor_cs=163788).items()
)
def test_stored_entries(data, name, entries):
    assert len(read(data / name, directed=True).senders) == entries


def test_citations_run_from_the_citing_paper(data):
    graph = read(data / "linqs_cora", directed=True)
    assert np.bincount(graph.senders).max() < 10 < 100 < np.bincount(graph.receivers).max()


def test_planetoid_split_and_missing_labels(data):
    graph = read(data / "planetoid_citeseer")
    assert [graph.nodes[name].sum() for name in ("train", "validation", "test")] == [120, 500, 1000]
    assert (graph.nodes["y"] == -1).sum() == 15
    # Test rows that were put in the wrong places would not agree with their neighbours.
    y, held_out = graph.nodes["y"], graph.nodes["test"][graph.senders]
    assert (y[graph.senders] == y[graph.receivers])[held_out].mean() > 0.7
    assert ClassIncremental(graph, 2, "public").pieces == 3


@pytest.mark.parametrize(
    ("name", "sizes"), dict(MUTAG=[63, 125], PROTEINS=[663, 450], ogbg_molbace=[822, 691]).items()
)
def test_class_sizes(data, name, sizes):
    graphs = read(data / name)
    assert np.bincount([graph.globals["y"][0] for graph in graphs]).tolist() == sizes
    if name == "ogbg_molbace":
        parts = [
            sum(g.globals[part][0] for g in graphs) for part in ("train", "validation", "test")
        ]
        assert parts == [1210, 151, 152]


def test_ratings_are_edge_features(data):
    stream = read(data / "bitcoin_alpha")
    assert (stream.edge_x < 0).sum() == 1536 and (stream.weights == 1).all()
    assert len(np.unique(stream.times)) == 1647


def test_protein_labels(data):
    pytest.importorskip("openpyxl")
    stream = read(data / "dppin_breitkreutz", labelled=True)
    assert stream.classes == ["ORF-U", "ORF-V"] and stream.labels.values.sum() == 851


def test_workplace_days(data):
    process = Events(read(data / "sociopatterns_workplace2015"), "1d", key=jax.random.key(0))
    assert (process.pieces, process.outputs, process.outline.clock.unit) == (12, 12, "day")
    saturday = process.graph(5.0)
    present = saturday.nodes["present"]
    assert present.sum() > 200
    assert not (
        saturday.edges["phi"] * present[saturday.senders] * present[saturday.receivers]
    ).any()


def test_covid_features_precede_the_target(data):
    stored = json.loads((data / "england_covid/england_covid.json").read_text())
    process, cases = read(data / "england_covid", lags=3), np.log1p(stored["y"])
    graph = process.graph(10.0)
    np.testing.assert_allclose(graph.nodes["x"], cases[8:11].T)
    np.testing.assert_allclose(graph.nodes["y"][:, 0], cases[11])
    assert graph.edges["phi"].sum() == sum(stored["edge_mapping"]["edge_weight"]["10"])
