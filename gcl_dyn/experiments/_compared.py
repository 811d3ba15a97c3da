"""The values of the policies in `output.compare`, each with a name that tells it from the rest."""

import numpy as np
import xarray

from .. import dynamics
from ._keys import Table


def with_compared(
    result: xarray.Dataset, experiment: Table, solutions: list[dynamics.Solution]
) -> xarray.Dataset:
    """Add `compared_value`. It has times of its own, since solvers save at different ones."""
    tables, values, names = experiment["output"]["compare"], [], []
    for table, solution in zip(tables, solutions, strict=True):
        times = solution.recipe.process.outline.clock.origin + solution.t
        values.append(xarray.DataArray(np.asarray(solution.value), [("compared_t", times)]))
        name = solution.name
        name = name.replace("Game", "Descent") if table["kind"] == "descent" else name
        rivals = [t for t in (experiment["policy"], *tables) if t["kind"] == table["kind"]]
        unlike = [k for k, v in table.items() if any(rival[k] != v for rival in rivals)]
        unlike += ["effort"] if table.get("effort") and "effort" not in unlike else []
        names.append(", ".join([name, *(f"{key} = {table[key]}" for key in unlike)]))
    compared = xarray.concat(values, "compared", join="outer").assign_coords(compared=names)
    return result.assign(compared_value=compared)
