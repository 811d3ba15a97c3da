"""What the manual says outside its Python blocks, which conftest.py runs."""

import functools
import re
import shlex
import tomllib
from pathlib import Path
from types import ModuleType

import pytest

import gcl_dyn as gcl
from gcl_dyn import experiments
from gcl_dyn.cli._parser import parser
from gcl_dyn.experiments._compare._learners import candidates
from gcl_dyn.experiments._load import PRESETS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXT = "\n".join(page.read_text("utf-8") for page in PAGES)
MODULES = {name for name in gcl.__all__ if isinstance(getattr(gcl, name), ModuleType)}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE)


def commands(program):
    lines = "".join(blocks("sh")).replace("\\\n", " ").splitlines()
    split = [shlex.split(line, comments=True) for line in lines]
    found = [words[words.index(program) + 1 :] for words in split if program in words]
    assert found
    return found


def resolves(name):
    try:
        functools.reduce(getattr, name.split("."), gcl)
    except AttributeError:
        return False
    return True


@pytest.mark.parametrize("block", blocks("toml"), ids=lambda block: block.splitlines()[0])
def test_experiment_files_load(block):
    tables = tomllib.loads(block)
    if "learners" in tables:
        assert candidates(tables, [], None).keys() == tables["learners"].keys()
    else:
        assert experiments.load(tables)["process"]["kind"]


@pytest.mark.parametrize("words", commands("gcl-dyn"), ids=lambda words: "-".join(words[:2]))
def test_commands_parse_and_name_real_keys(words):
    arguments = vars(parser().parse_args(words))
    if arguments.get("experiment") in PRESETS:
        experiment = experiments.load(arguments["experiment"], arguments["set"])
        for setting in arguments.get("over", ()):
            table, key = setting.partition("=")[0].split(".")
            assert key in experiment[table]
        if learners := arguments.get("learners"):
            assert list(candidates(arguments["experiment"], arguments["set"], learners)) == learners


def test_make_targets_exist():
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
    named = {words[0] for words in commands("make")} | {*re.findall(r"`make (\w+)", TEXT)}
    assert named <= {*targets}


def test_files_exist():
    paths = re.findall(r"\b(?:benchmarks|examples|tests|gcl_dyn)/[\w/]+\.py\b", TEXT)
    paths += re.findall(r"\]\((docs/[\w./]+)", TEXT)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_names_in_the_prose_exist():
    names = re.findall(r"`gcl(?:_dyn)?\.([\w.]*\w)", TEXT)
    names += re.findall(rf"`((?:{'|'.join(MODULES)})\.[\w.]*\w)", TEXT)
    assert names
    assert [name for name in names if not resolves(name)] == []


def test_the_api_has_every_top_level_name():
    listed = {name.split(".")[-1] for name in re.findall(r"^::: (\S+)", TEXT, re.MULTILINE)}
    assert {*gcl.__all__} - MODULES - listed == set()
