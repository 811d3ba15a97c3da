"""Tables as people save them give the same events as a clean one, or a message with the cause."""

import gzip
import re

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcl_dyn import InputError
from gcl_dyn.datasets import describe, read, read_table
from gcl_dyn.processes import ClassIncremental, Events

TIMES = 1709280000 + 86400 * np.array([0, 1, 1, 14, 20]) + np.array([0, 60, 7200, 5, 0])
CLEAN = pd.DataFrame(
    dict(source=[1, 2, 10, 1, 4], target=[2, 10, 1, 4, 2], time=TIMES, weight=[0.5, 2, 1.25, 3, 1])
)
DATES = pd.to_datetime(CLEAN["time"], unit="s", utc=True)


def text(frame=CLEAN, **options):
    return frame.to_csv(**(dict(index=False, lineterminator="\n") | options))


def dated(form, zone="UTC"):
    return text(CLEAN.assign(time=DATES.dt.tz_convert(zone).dt.strftime(form)))


def load(folder, content, name="edges.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(folder / name, **options)


def assert_clean(stream, weighted=True):
    ids = np.array([int(re.sub(r"\D", "", str(name))) for name in stream.ids])
    assert ids.tolist() == [1, 2, 10, 4] and stream.dated
    found = np.column_stack([ids[stream.senders], ids[stream.receivers], stream.times])
    np.testing.assert_array_equal(found, CLEAN.iloc[:, :3])
    np.testing.assert_array_equal(stream.weights, CLEAN["weight"] if weighted else 1)


SAVED = {
    "semicolons": text(sep=";", decimal=","),
    "tabs and decimal commas": text(sep="\t", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "spaces": text(sep=" ").replace(" ", "   "),
    "spaces around commas": text().replace(",", " , "),
    "byte-order mark": "\ufeff" + text(),
    "CRLF": text(lineterminator="\r\n"),
    "title": "Calls from one person to another, by date\n\n" + text(),
    "padded title": "Calls,,,\nExported,2024-04-01,,\n,,,\n" + text(),
    "comments": "# source, target\n" + text() + "# the end\n",
    "commented header": "# A graph\n# " + text(sep="\t"),
    "separator line": "sep=;\n" + text(sep=";"),
    "letter case": text(header=["From", "TO", "Time (s)", " Weight"]),
    "column order": text(CLEAN.iloc[:, ::-1]),
    "row numbers": text(index=True),
    "other column": text(CLEAN.assign(type="call")),
    "string ids": text(
        CLEAN.astype({"source": str, "target": str}).replace(r"^(\d)", r"#u\1", regex=True)
    ),
    "float ids": text(CLEAN.astype(float), float_format="%.18e"),
    "ISO": dated("%Y-%m-%dT%H:%M:%SZ"),
    "ISO without zone": dated("%Y-%m-%d %H:%M:%S"),
    "offsets": dated("%Y-%m-%dT%H:%M:%S%z", "America/New_York"),
    "day first": dated("%d/%m/%Y %H:%M:%S"),
    "month first": dated("%m/%d/%Y %H:%M:%S"),
    "milliseconds": text(CLEAN.assign(time=TIMES * 1000)),
    "unsorted": text(CLEAN.iloc[[3, 0, 4, 2, 1]]),
    "blank lines": "\n" + text().replace("\n", "\n\n") + "  \n",
    "trailing separators": text().replace("\n", ",\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_as_people_save_it(tmp_path, name):
    assert_clean(load(tmp_path, SAVED[name]))


@given(
    separator=st.sampled_from(",;\t| "),
    above=st.sampled_from(["", "Calls\n", "# 5 calls, 4 people\n", "All calls in March 2024\n\n"]),
    end=st.sampled_from(["\n", "\r\n", "\n\n"]),
    prefix=st.sampled_from(["", "user", "#"]),
    order=st.permutations(range(5)),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_quirks_combine(tmp_path_factory, separator, above, end, prefix, order, flags):
    header, iso, marked, zipped, time_first = flags
    frame = CLEAN.assign(time=DATES.dt.strftime("%Y-%m-%dT%H:%M:%S")) if iso else CLEAN.copy()
    frame[["source", "target"]] = prefix + frame[["source", "target"]].astype(str)
    frame = frame.iloc[list(order), [2, 0, 1] if time_first else [0, 1, 2]]
    content = "\ufeff" * marked + above + text(frame, sep=separator, header=header)
    content = content.replace("\n", end).encode()
    saved = (gzip.compress(content), "e.CSV.gz") if zipped else (content, "e.txt")
    assert_clean(load(tmp_path_factory.mktemp("table"), *saved), weighted=False)


def test_the_process_is_the_same_too(tmp_path):
    CLEAN.assign(time=DATES).to_parquet(tmp_path / "e.parquet")
    streams = [read(tmp_path / "e.parquet"), load(tmp_path, SAVED["semicolons"])]
    assert eqx.tree_equal(*(Events(stream, "1w", key=jax.random.key(0)) for stream in streams))


def test_options(tmp_path):
    frame = CLEAN.assign(time=DATES.dt.strftime("%Y%m%d%H%M%S"))
    content = text(frame, header=["Anrufer", "Empfänger", "Zeit", "Dauer"]).encode("utf-16")
    columns = dict(source="anrufer", target="Empfänger", time=2, weight="Dauer")
    assert_clean(load(tmp_path, content, encoding="utf-16", time_format="%Y%m%d%H%M%S", **columns))
    assert_clean(load(tmp_path, text(header=False), weight=3))


def test_ids_stay_as_written(tmp_path):
    with pytest.warns(UserWarning, match="look alike"):
        stream = load(tmp_path, "u,v,t\n007,7,0\nNA,7,1\nDE,7,2\n")
    assert stream.ids.tolist() == ["7", "007", "NA", "DE"]
    with pytest.warns(UserWarning, match="look alike"):
        assert len(load(tmp_path, "u,v,t\nAnn,bo,0\nann,bo,1\n").ids) == 3
    with pytest.warns(UserWarning, match="among numbers"):
        assert load(tmp_path, "u,v,t\n16,1,0\n0x10,1,1\n2,1,2\n3,1,3\n").senders[1] == 2
    assert len(load(tmp_path, "user,item,t\n1,1,0\n").ids) == 2


def test_relative_times_without_a_header(tmp_path):
    for content in ("20 1 2\n40 2 3\n60 3 1\n", "1 2 20\n2 3 40\n3 1 60\n"):
        stream = load(tmp_path, content)
        assert (stream.times.tolist(), stream.seconds) == ([20, 40, 60], None)


def test_additions_and_removals(tmp_path):
    stream = load(tmp_path, "u,v,t,action\na,b,0,add\nc,,1,Add\na,b,2,remove\nc,,3,delete\n")
    assert stream.removed.tolist() == [False, False, True, True]
    assert stream.receivers.tolist() == [1, -1, 1, -1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("u,v,t\n1,2,01/02/2024\n", "line 2: 't' has '01/02/2024'.*day and month are ambiguous"),
        ("u,v,t\n1,2,20240131\n", "time_format='%Y%m%d'"),
        ("u,v,t\n1,2,2024-01-01\n\n1,2,2024-02-30\n", "line 4: 't' has '2024-02-30'"),
        ("u,v,t\n1,2,n/a\n1,2,3\n1,2,4\n", "line 2: 't' has 'n/a', but must be a finite number"),
        ("u,v,t\n1,2,2024-01-01\n1,2,now\n", "line 3"),
        ("u,v,t\n1,2,2024-01-01T10:00Z\n1,2,2024-01-01T10:00\n", "line 3.*time zone"),
        ("u;v;t;w\n1;2;3;1.234\n", "'1.234'.*thousands"),
        ("u;v;t;w\n1;2;3;1,5\n1;2;3;2.5\n", "decimal mark"),
        ("u,v,t,w\n1,2,3,1\n1,2,4,1\n1,2,5,1,5\n1,2,6,1\n", "line 4"),
        ("u,v,t,w\n1,2,3,1,5\n1,2,4,2,5\n", "line 2.*header has no name"),
        ("u,v,t,w\n1,2,3,-1\n", "line 2.*edge_features"),
        ("u,v,t\n1\n1,2,3\n1,2,4\n", "line 2: 'v' has nothing"),
        ("#DIV/0!,2,1709280000\n1,2,1709280001\n", "line 1.*whole number"),
        ("u,v,t\n1,2,3\nn/a,2,3\n", "line 3.*whole number"),
        ("u,v,t,action\n1,2,3,add\n1,2,4,drop it\n", "line 3.*'add' or 'remove'"),
        ("u,v,sent\n1,2,3\n", "no time column"),
        ("u,v,date,time\n1,2,3,4\n", r"any of \['date', 'time'\]"),
        ("a,b,c\n1,2,3\n", "no source column"),
        ("1,2,3\n2,3,1\n3,1,2\n", "not clear which column"),
        (text(header=False), "what column 4 is"),
        ("u,v,t\né,2,3\n".encode("cp1252"), "encoding"),
    ],
)
def test_the_message_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        load(tmp_path, content)
    assert "edges.csv" in str(caught.value)


VERTICES = "ID;Name;Age;Label\n10;Cy;30,5;b\n1;Al;;a\n2;Bo;20;\n4;Di;40;b\n99;Ed;50;c\n"


@pytest.mark.parametrize(("feature", "line"), [("Age", 3), ("Label", 4)])
def test_a_static_graph_needs_every_feature(tmp_path, feature, line):
    (tmp_path / "vertices.csv").write_text(VERTICES)
    (tmp_path / "calls.csv").write_text(text(CLEAN.drop(columns="time")))
    with pytest.raises(InputError, match=f"vertices.csv, line {line}: '{feature}' has nothing"):
        read(tmp_path, features=[feature], label=False)


def test_a_folder_with_vertices(tmp_path):
    (tmp_path / "vertices.csv").write_text(VERTICES)
    (tmp_path / "calls.tsv").write_text(text(sep="\t"))
    stream = read(tmp_path)
    np.testing.assert_array_equal(stream.features.values[:, 0], [np.nan, 20, 30.5, 40])
    assert stream.ids[stream.labels.vertices].tolist() == [1, 10, 4]
    assert [stream.classes[int(c)] for c in stream.labels.values[:, 0]] == ["a", "b", "b"]
    assert read(tmp_path, features=["age", "name"]).features.values.shape == (4, 6)
    assert describe(tmp_path)["edges"] == 5


def test_vertices_over_time():
    about = pd.DataFrame(dict(id=[1, 1], date=["2024-03-01", "2024-03-03"], target=[3, 4]))
    stream = read_table(CLEAN, about)
    assert stream.classes is None and stream.labels.values.tolist() == [[3], [4]]
    assert np.diff(stream.labels.times) == 2 * 86400


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,age\n1,3\n1,4\n", "line 3.*listed once"),
        ("id,age\n1,3 kg\n2,4 kg\n", "line 2: 'age' has '3 kg'"),
        ("1,3,0\n2,4,1\n", "no header to tell features from labels"),
        ("id,t,age\n1,3,0\n", "same kind as the edges"),
    ],
)
def test_faulty_vertices(tmp_path, content, message):
    (tmp_path / "v.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_table(CLEAN, tmp_path / "v.csv")


def test_edges_without_times_make_a_graph(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,f,label,split\nc,1,y,test\nb,2,x,train\na,3,y,train\n")
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,a\nc,a\n")
    graph = read(tmp_path)
    assert np.stack([graph.senders, graph.receivers]).tolist() == [[0, 1, 2, 2], [2, 2, 0, 1]]
    assert graph.nodes["y"].tolist() == [1, 0, 1]
    assert ClassIncremental(graph, 1, "public").pieces == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 0.9\n2 3 0.1\n3 1 0.5\n", "which column holds the times"),
        ("a,b,3\nb,c,1\nc,a,7\n", "weight="),
        ("a,b,1\nb,c,1\nc,a,1\n", "weight="),
        ("0,a,b\n1,b,c\n2,c,a\n", "which column holds the times"),
        ("1,2,1709280000,+\n2,3,1709280001,-\n", "what column 4 is"),
        ("u,v,t,type\n1,2,3,+\n2,3,4,-\n", "a sign"),
        ("u,v,t,action\n1,2,3,follow\n1,2,4,unfollow\n", "line 2.*'add' or 'remove'"),
        ("u,v,t\n1,2,202412\n1,2,202501\n", "time_format='%Y%m'"),
        ("u,v,t\n1,2,2024013123\n1,2,2024020100\n", "time_format='%Y%m%d%H'"),
        ("u,v,t\n1,2,1709280000\n1,2,0\n1,2,1709280009\n", "line 3.*Unix time in s"),
        ("u,v,t\n1,2,1709280000\n1,2,1709280001000\n", "line 3.*Unix time in s"),
        ("caller,callee\nana,bo\nbo,cy\n", "line 1.*a header or an edge"),
        ("1,2,5\n2,3,6\nu,v,t\n3,1,7\n", "line 1.*above the header"),
        ('"Calls\nin March",,\nu,v,t\n1,2,3\n2,3,4\n', "line 1.*quotation mark"),
        ("u,v,t\n1,2,3\n1.23457E+11,2,3\n", "line 3.*rounded"),
    ],
)
def test_a_likely_reading_is_no_reason_to_guess(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


def test_a_third_column_is_what_the_option_says(tmp_path):
    content = "a,b,3\nb,c,1\n"
    assert load(tmp_path, content, weight=2).edges["phi"].tolist() == [3, 3, 1, 1]
    assert load(tmp_path, content, time=2).times.tolist() == [1, 3]
    with pytest.raises(InputError, match="which column holds the times"):
        load(tmp_path, content, source=0, target=1)


def test_long_ids_are_not_unix_times(tmp_path):
    stream = load(tmp_path, "555000111 555000222 5\n555000222 555000111 6\n555000111 7 8\n")
    assert stream.times.tolist() == [5, 6, 8]


def test_long_relative_times_are_not_unix_times(tmp_path):
    stream = load(tmp_path, "u,v,t\n1,2,0\n1,2,90000000\n1,2,150000000\n1,2,300000000\n")
    assert stream.times[-1] == 3e8 and not stream.dated


def test_a_date_keeps_its_leading_zero(tmp_path):
    stream = load(tmp_path, "u,v,t\n1,2,01022024\n", time_format="%d%m%Y")
    assert stream.times[0] == pd.Timestamp("2024-02-01").timestamp()


def test_day_numbers_of_a_spreadsheet(tmp_path):
    content = "u;v;date\n1;2;45352,75\n2;3;45353,25\n"
    with pytest.raises(InputError, match="'d' for a spreadsheet"):
        load(tmp_path, content).duration("window", "1d")
    stream = load(tmp_path, content, time_unit="d")
    assert stream.duration("window", "12h") == np.diff(stream.times)[0] and not stream.dated


def test_a_row_that_is_commented_out(tmp_path):
    assert load(tmp_path, "u,v,t\na,b,1\n# a,c,2\n#a,b,3\n").ids.tolist() == ["a", "b", "#a"]


def test_ids_that_look_alike_across_columns_and_tables(tmp_path):
    with pytest.warns(UserWarning, match=r"\['Ann', 'ann'\] look alike"):
        load(tmp_path, "u,v,t\nAnn,bo,0\nbo,ann,1\n")
    with pytest.warns(UserWarning, match=r"\['1', '01'\] look alike"):
        read_table(CLEAN, pd.DataFrame(dict(id=["01", "10"], age=[3, 4])))


def test_labels_do_not_slip_into_the_features():
    about = pd.DataFrame({"Unnamed: 0": [0, 1], "id": [1, 2], "age": [3, 4], "dept": ["a", "b"]})
    assert read_table(CLEAN, about, label="dept").features.values.tolist() == [[3], [4]]
    for name in ("dept_id", "label"):
        with pytest.raises(InputError, match=f"'{name}' may give the label away"):
            read_table(CLEAN, about.assign(**{name: [0, 1]}), label="dept")


def test_row_numbers_are_not_taken_for_ids(tmp_path):
    (tmp_path / "v.csv").write_text(",person,age\n0,2,30\n1,1,40\n")
    with pytest.raises(InputError, match="pass vertex_id"):
        read_table(CLEAN, tmp_path / "v.csv")
    stream = read_table(CLEAN, tmp_path / "v.csv", vertex_id="person")
    assert stream.features.values.tolist() == [[40], [30]]
