"""The harness, on sides that need only NumPy."""

import sys

import pytest

from benchmarks import __main__ as command
from benchmarks.cases import CASES
from benchmarks.harness import Case, Peer, load

SIDES = """
from benchmarks.harness import Work

def total(size, error=0, **_):
    return Work(lambda: dict(total=sum(range(size)) + error), given=lambda: dict(size=size))
"""


def test_a_disagreement_or_an_error_fails_and_stops_nothing(tmp_path, monkeypatch, capsys):
    (tmp_path / "sides.py").write_text(SIDES)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(command, "_machine", lambda: "a machine")

    def case(name, size=10, **options):
        peers = (Peer("a sum", "sides:total", options),)
        return Case(f"sums/{name}", "sides:total", dict(small=dict(size=size)), peers)

    cases = [case("wrong", error=1), case("broken", size="ten"), case("right")]
    words = ["--out", str(tmp_path / "out"), "--patience", "0"]
    assert command.main(words, cases) == 1
    results = load(tmp_path / "out")
    assert results["sums/wrong", "small"]["peers"][0]["gap"] == pytest.approx(1 / 45)
    assert "TypeError" in results["sums/broken", "small"]["error"]

    for name, status in dict(wrong=1, broken=1, right=0).items():
        capsys.readouterr()
        assert command.main([f"sums/{name}", "--tables", *words], cases) == status
        assert ("DISAGREES" in capsys.readouterr().out) == (name == "wrong")


def test_names_are_distinct():
    assert len({case.name for case in CASES}) == len(CASES)
