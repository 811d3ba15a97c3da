"""Small files of each format, sound and damaged."""

import gzip
import json
import os
import pickle

import numpy as np
import pytest
import scipy.sparse

from gcl_dyn import InputError
from gcl_dyn.datasets import describe, read
from gcl_dyn.processes import Snapshots

CSR = dict(adj_data=[1.0, 1], adj_indices=[1, 2], adj_indptr=[0, 1, 2, 2], adj_shape=[3, 3])
TU = {
    "T_A.txt": "3, 4\n1, 2\n2, 1\n4, 3\n",
    "T_graph_indicator.txt": "1\n1\n2\n2\n2\n",
    "T_graph_labels.txt": "1\n-1\n",
    "T_node_labels.txt": "1\n2\n1\n1\n2\n\n",
    "T_edge_attributes.txt": "7\n5\n5\n7\n",
}


class Marker:
    """Unpickling this makes a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_a_pickle_runs_no_code(tmp_path):
    for part in ("graph", "ally"):
        (tmp_path / f"ind.a.{part}").write_bytes(pickle.dumps(Marker(tmp_path / "ran"), 2))
    with pytest.raises(InputError, match="not plain data"):
        read(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("member", ["labels", "x", "whole file"])
def test_an_npz_runs_no_code(tmp_path, member):
    marker, path = Marker(tmp_path / "ran"), tmp_path / "a.npz"
    np.savez(path, **{member: np.array([marker])}, **(CSR if member == "labels" else {}))
    if member == "whole file":
        path.write_bytes(pickle.dumps(marker))
    with pytest.raises(InputError, match=r"a\.npz"):
        read(path)
    assert not (tmp_path / "ran").exists()


def test_npz_ignores_pickled_names(tmp_path):
    names = np.array([Marker(tmp_path / "ran")])
    np.savez(tmp_path / "a.npz", **CSR, attr_matrix=np.eye(3), labels=[0, 1, 1], class_names=names)
    assert describe(tmp_path) == dict(format="npz", vertices=3, edges=2, features=3, classes=2)
    assert not (tmp_path / "ran").exists()


def test_npz_with_an_index_out_of_range(tmp_path):
    np.savez(tmp_path / "a.npz", **(CSR | dict(adj_indices=[1, 9])))
    with pytest.raises(InputError, match=r"a\.npz"):
        read(tmp_path)


def test_snapshot_npz(tmp_path):
    arrays = dict(t=[0, 1], x=np.ones((2, 3, 4)), y=[[0, 1, -1]] * 2, phi=[[1, 0, 0], [0, 1, 0]])
    np.savez(tmp_path / "s.npz", senders=[0, 1, 2], receivers=[1, 0, 0], **arrays)
    expected = dict(format="snapshots", vertices=3, edges=1, features=4, classes=2, snapshots=2)
    assert describe(tmp_path / "s.npz") == expected
    assert not read(tmp_path / "s.npz", interpolation="linear").outline.hold


def test_tu(tmp_path):
    first, second = read(write(tmp_path, TU))
    assert [graph.globals["y"].tolist() for graph in (first, second)] == [[1], [0]]
    assert second.nodes["x"].tolist() == [[1, 0], [1, 0], [0, 1]]
    assert (second.senders.tolist(), second.edges["edge_x"].tolist()) == ([0, 1], [[7], [7]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"T_A.txt": "1, 3\n"}, "line 1: the edge joins two graphs"),
        ({"T_A.txt": "0, 1\n"}, "from 1 to 5"),
        ({"T_graph_labels.txt": "1\n"}, "must have 2 rows"),
        ({"T_node_labels.txt": "1\n\n1\n1\n2\n"}, "T_node_labels.txt, line 2"),
    ],
)
def test_damaged_tu(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, TU | change))


def test_an_ogb_edge_stays_within_its_graph(tmp_path):
    files = {"num-node-list": "2\n3\n", "num-edge-list": "1\n1\n", "graph-label": "0\n1\n"}
    for name, text in (files | {"edge": "0,1\n2,0\n"}).items():
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert [graph.senders.tolist() for graph in read(tmp_path)] == [[0, 1], [0, 2]]
    (tmp_path / "edge.csv.gz").write_bytes(gzip.compress(b"0,2\n2,0\n"))
    with pytest.raises(InputError, match="line 1: an end is not among its graph's vertices"):
        read(tmp_path)


def test_linqs(tmp_path):
    files = {"a.content": "p\t0\t1\tB\n07\t1\t0\tA\n", "a.cites": "p\t07\nghost\tp\n"}
    graph = read(write(tmp_path, files), directed=True)
    assert (graph.senders.tolist(), graph.nodes["y"].tolist()) == ([1], [1, 0])
    assert scipy.sparse.issparse(graph.nodes["x"])


def test_jodie(tmp_path):
    head = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"
    stream = read(write(tmp_path, {"a.csv": head + "0,0,0.0,0,1,2\n0,1,5.0,1,3,4\n"}))
    assert stream.ids.tolist() == ["item 0", "user 0", "item 1"]
    assert (stream.edge_x.tolist(), stream.labels.times.tolist()) == ([[1, 2], [3, 4]], [0, 5])


JODIE = "user,item,time,state,comma_separated_list_of_features\n"
LINQS = {"a.content": "p\t0\t1\tB\nq\t1\t0\tA\n", "a.cites": "p\tq\n"}
DPPIN = {"Dynamic_PPIN.txt": "0,1,0,0.5\n", "Node_Features.txt": "0,YA,0.5\n1,YB,2\n"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": JODIE + "0,0,0,0,1\n\n0,1,n/a,0,1\n"}, "a.csv, line 4: column 3 has 'n/a'"),
        ({"a.csv": JODIE + "0;0;0;0;1\n"}, "a.csv, line 2: .* 4 or more columns, separated by ','"),
        (LINQS | {"a.content": "p\t0\tB\nq\t\tA\n"}, "a.content, line 2: column 2 has nothing"),
        (LINQS | {"a.content": "p\t0\tB\np\t1\tA\n"}, "a.content, line 2: .* listed once"),
        (LINQS | {"a.cites": "P\tQ\n"}, "No line of .*a.cites joins two papers"),
        (DPPIN | {"Dynamic_PPIN.txt": "0,1,0,high\n"}, "PPIN.txt, line 1: column 4 has 'high'"),
        (DPPIN | {"Node_Features.txt": "0,YA,1\n1,YB,inf\n"}, "Features.txt, line 2: column 3"),
        (TU | {"T_edge_attributes.txt": "7\n5\nfive\n7\n"}, "attributes.txt, line 3: .*'five'"),
    ],
)
def test_a_faulty_cell_is_named_with_its_file_and_line(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, files))


def test_whole_numbers_stay_whole(tmp_path):
    stream = read(write(tmp_path, {"a.csv": JODIE + "0.0,1.0,0,0,1\n,,,,\n"}))
    assert stream.ids.tolist() == ["item 1", "user 0"]
    files = {"num-node-list": "2\n2\n\n", "num-edge-list": "1\n1\n\n", "edge": "0,1\n1,0\n\n"}
    for labels, expected in (("0\n1\n\n", [0, 1]), ("\n0.5\n", [[np.nan], [0.5]])):
        for name, text in (files | {"graph-label": labels}).items():
            (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
        y = np.concatenate([graph.globals["y"] for graph in read(tmp_path)])
        np.testing.assert_array_equal(y, np.array(expected), strict=True)


def test_snapshot_json(tmp_path):
    edges = dict(edge_index={"1": [[1, 0]], "0": [[0, 1]], "2": []})
    edges |= dict(edge_weight={"2": [], "0": [3], "1": [4]})
    text = json.dumps(dict(edge_mapping=edges, y=[[0, 1], [2, 3], [4, 5]]))
    process = read(write(tmp_path, {"a.json": text}), lags=1)
    assert isinstance(process, Snapshots) and process.changing["phi"].tolist() == [[3, 0], [0, 4]]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {}, "holds no data"),
        ({"a.csv": "", "b.csv": ""}, {}, "both a.csv and b.csv"),
        ({"a.json": "{}"}, {}, "lacks 'y'"),
        ({"a.json": "{}"}, dict(window=1), "no option 'window'; it takes lags"),
        ({"a.csv.gz": "plain"}, {}, "Cannot read .*a.csv.gz"),
        ({"a.csv": ""}, {}, "no rows"),
    ],
)
def test_what_cannot_be_read(tmp_path, files, options, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, files), **options)
