"""Taking a learner through all the segments: in one compiled call, or chunk by chunk."""

from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool
from tqdm.auto import tqdm

from .._arrays import take
from ._advance import Learner, Method, Record
from ._schedule import Segment

_CHUNKS = 20
_CHUNK_NUMBERS = 2**22  # weights that the records of one chunk may hold


class Watch(NamedTuple):
    """What the host does between chunks: show a progress bar, and save to a folder."""

    progress: bool = False
    checkpoint: Path | None = None


def traverse(
    method: Method, segments: Segment, kept: Bool[np.ndarray, " segments"], watch: Watch
) -> tuple[Learner, Record]:
    """Scan `advance` over the segments. The record has weights only for those that are `kept`."""
    total = len(kept)
    if kept.all() and watch == Watch():
        return _scan(method, None, segments)
    most = min(total // _CHUNKS, _CHUNK_NUMBERS // method.term.problem.initial.size)
    size = max(n for n in range(1, max(most, 1) + 1) if total % n == 0)
    learner, records = eqx.filter_jit(Method.learner)(method), []
    with tqdm(
        total=total, desc="solving", unit="segment", leave=False, disable=not watch.progress
    ) as bar:
        for first in range(0, total, size):
            chunk = slice(first, first + size)
            learner, record = _scan(method, learner, take(segments, chunk))
            records.append(_thinned(jax.device_get(record), kept[chunk]))
            bar.update(size)
    return learner, jax.tree.map(_join, *records)


@eqx.filter_jit
def _scan(method: Method, learner: Learner | None, segments: Segment) -> tuple[Learner, Record]:
    return jax.lax.scan(
        lambda *both: method.advance(*both),
        method.learner() if learner is None else learner,
        segments,
    )


def _thinned(record: Record, kept: Bool[np.ndarray, " segments"]) -> Record:
    end, saved = (state._replace(weights=state.weights[kept]) for state in record[:2])
    return record._replace(end=end, saved=saved)


def _join(*chunks: Any) -> Any:
    return (
        jax.device_put(np.concatenate(chunks))
        if isinstance(chunks[0], np.ndarray)
        else jnp.concatenate(chunks)
    )
