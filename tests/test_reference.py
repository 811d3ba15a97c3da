"""The reference cases, whose numbers come from brute force and finite differences."""

import json

import numpy as np
import pytest
import xarray

from tests.experiments.helpers import REFERENCE, case, run

CASES = sorted(folder.name for folder in REFERENCE.iterdir() if folder.is_dir())


def compare(name, folder, only=None):
    result = xarray.load_dataset(folder / "result.nc")
    for expected in json.loads((REFERENCE / name / "expected.json").read_text()):
        t = expected.pop("t")
        for quantity in expected if only is None else expected.keys() & only:
            found, message = result[quantity].sel(t=t), f"{quantity} at t = {t}"
            np.testing.assert_allclose(found, expected[quantity], 1e-6, 1e-6, err_msg=message)
    return result


def test_all_cases_are_here():
    assert len(CASES) == 10


@pytest.mark.parametrize("name", CASES)
def test_every_quantity_matches(name, tmp_path):
    assert run(case(name), tmp_path) == 0
    compare(name, tmp_path)


@pytest.mark.parametrize("name", ["descent-hold", "game-discrete"])
def test_the_value_matches_without_the_terms(name, tmp_path):
    assert run(case(name), tmp_path, "output.terms=false") == 0
    assert "value_rate" not in compare(name, tmp_path, {"value", "cost", "weights"})
