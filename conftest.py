import contextlib
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

# Tests compare with closed forms, so they run in double precision unless they say otherwise.
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
# Most of a test's time is compilation, on inputs too small to gain from it.
jax.config.update("jax_disable_most_optimizations", True)

settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="module", autouse=True)
def few_executables():
    """Each kernel that JAX keeps holds memory maps, of which Linux allows a process 65,530."""
    yield
    jax.clear_caches()


@pytest.fixture(scope="module")
def scratch_folder(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("docs")):
        yield


# The Python blocks of the README and the docs are tests too.
pytest_collect_file = Sybil(
    [PythonCodeBlockParser(), SkipParser()], patterns=["*.md"], fixtures=["scratch_folder"]
).pytest()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, named by GCL_DYN_DATA. Tests that need it skip without it."""
    folder = Path(os.environ.get("GCL_DYN_DATA", Path(__file__).parent.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set GCL_DYN_DATA to a folder of the public data sets")
    return folder
