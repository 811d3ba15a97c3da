"""How fast each source of a process drifts, in one unit."""

import dataclasses
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._arrays import Scalar, to_device
from .._errors import count, require_memory
from ..graphs import SOURCES
from ._base import AbstractProcess, Clock, Index
from ._checks import vertex_process
from ._frames import row_weights, varying_fields


@dataclasses.dataclass(frozen=True)
class Drift:
    """How far each source has moved, in multiples of its own mean size.

    - `rates`: the mean distance per unit of time, jumps included.
    - `jump_rates`: the part of that which jumps make.
    - `distances`: the distance by each time in `t`, which lists both sides of every breakpoint.
    """

    rates: dict[str, float]
    jump_rates: dict[str, float]
    t: Float[np.ndarray, " times"] = dataclasses.field(repr=False)
    distances: dict[str, Float[np.ndarray, " times"]] = dataclasses.field(repr=False)
    clock: Clock = dataclasses.field(repr=False)


def drift(process: AbstractProcess, samples: int = 200) -> Drift:
    """Measure how fast the features, edges, vertices and targets of a process change.

    A field's distance is the length of the path of each of its rows, summed over the rows that are
    present, and divided by the time average of the rows' summed norms. So features that turn at w
    radians per unit of time have the rate w; edges of which a share r dies and is replaced in a
    unit of time have 2 r; and a jump counts as much as a straight fade between its two sides. A
    source with two fields adds their distances. The speed is read at about `samples` times.
    """
    times, names = vertex_process(process).breakpoints, process.outline.varying
    require_memory(200 * count("samples", samples), f"{samples:,} samples")
    cells = 1 if process.outline.hold else max(8, -(-samples // process.pieces))
    grid = np.linspace(times[:-1], times[1:], cells + 1, axis=1)
    widths = np.diff(grid, axis=1)
    sizes, speeds, jumps = jax.device_get(_measure(process, to_device(grid[:, :-1] + widths / 2)))

    duration, steps = process.t1 - process.t0, {source: np.zeros(grid.shape) for source in SOURCES}
    for source, fields in SOURCES.items():
        for name in sorted({*fields} & {*names}):
            if (size := (sizes[name] * widths).sum() / duration) > 0:
                steps[source] += np.column_stack([jumps[name], speeds[name] * widths]) / size
    return Drift(
        {source: float(step.sum() / duration) for source, step in steps.items()},
        {source: float(step[:, 0].sum() / duration) for source, step in steps.items()},
        grid.ravel(),
        {source: step.cumsum() for source, step in steps.items()},
        process.outline.clock,
    )


def _total(fields: dict[str, Array], weights: dict[str, Array]) -> dict[str, Scalar]:
    def norms(rows: Array) -> Array:
        return jnp.abs(rows) if rows.ndim == 1 else jnp.linalg.norm(rows, axis=1)

    return {name: weights[name] @ norms(rows) for name, rows in fields.items()}


@eqx.filter_jit
def _measure(process: AbstractProcess, times: Float[Array, "pieces cells"]) -> tuple:
    def read(piece: Index, t: Scalar) -> tuple[dict[str, Array], dict[str, Array]]:
        frame = process.frame(piece, t)
        return varying_fields(frame, process.outline), row_weights(frame, process.topology)

    def on_piece(piece: Index) -> tuple:
        def at(t: Scalar) -> tuple:
            *both, weights = jax.jvp(partial(read, piece), (t,), (jnp.ones_like(t),), has_aux=True)
            return tuple(_total(fields, weights) for fields in both)

        previous = piece if process.outline.continuous else jnp.maximum(piece - 1, 0)
        fields, weights = zip(
            *(read(k, process.span(piece)[0]) for k in (piece, previous)), strict=True
        )
        jump = _total(jax.tree.map(jnp.subtract, *fields), jax.tree.map(jnp.minimum, *weights))
        return *jax.lax.map(at, times[piece]), jump

    return jax.lax.map(on_piece, jnp.arange(process.pieces, dtype="int32"))
