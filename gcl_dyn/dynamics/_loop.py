"""Taking a learner through all the segments: in one compiled call, or chunk by chunk."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int
from tqdm.auto import tqdm

from .._archive import from_arrays, to_arrays, to_host
from .._arrays import take, transformed
from .._errors import InputError
from ._advance import Learner, Method, Record
from ._checkpoint import Checkpoint, joined
from ._schedule import Segment

CHUNK_SECONDS = 0.5  # how long the host aims to wait for a chunk
_CHUNK_NUMBERS = 2**20  # that the records of one chunk may hold
_GROWTH = 8  # from one chunk to the next, since later segments may be slower


@dataclasses.dataclass
class Watch:
    """What the host does between the chunks of one solve: show a progress bar, and save.

    A solve may take several `passes` over the segments, and each has its own files.
    """

    progress: bool = False
    checkpoint: Path | None = None
    passes: int = 0


def traverse(
    method: Method, segments: Segment, kept: Bool[np.ndarray, " segments"], watch: Watch
) -> tuple[Learner, Record]:
    """Scan `advance` over the segments. The record has weights only for those that are `kept`."""
    inside, checkpoint = transformed(), None
    if watch.checkpoint is not None:
        if inside:
            raise InputError(
                "checkpoint cannot be used under a JAX transformation such as jit, grad or vmap, "
                "where there are no numbers to save. Drop it, or call solve directly."
            )
        checkpoint = Checkpoint(watch.checkpoint, watch.passes, (method, segments, kept))
        watch.passes += 1
    if inside or (kept.all() and checkpoint is None and not watch.progress):
        return _scan(method, segments)
    return _in_chunks(method, jax.device_put(segments), kept, watch.progress, checkpoint)


def _in_chunks(
    method: Method,
    segments: Segment,
    kept: Bool[np.ndarray, " segments"],
    progress: bool,
    checkpoint: Checkpoint | None,
) -> tuple[Learner, Record]:
    total, size, fresh = len(kept), 1, _fresh(method)
    start = checkpoint.resumed(fresh) if checkpoint else contextlib.nullcontext((0, fresh, []))
    with start as (done, learner, records):
        # An empty chunk compiles, which keeps that out of the times, and shows a record's form.
        _, blank = _chunk(method, learner, segments, np.zeros(2, np.int32))
        with tqdm(
            desc="solving",
            total=total,
            initial=done,
            unit="segment",
            leave=False,
            disable=not progress,
        ) as bar:
            while done < total:
                size, started = min(size, len(blank.steps), total - done), time.perf_counter()
                span = np.array([done, size], np.int32)
                learner, record = _chunk(method, learner, segments, span)
                record = _thinned(take(to_host(record), np.arange(size)), kept[done : done + size])
                records.append(to_arrays(record))
                done, seconds = done + size, time.perf_counter() - started
                if checkpoint is not None:
                    checkpoint.add(done, learner, records[-1], seconds)
                bar.update(size)
                size = max(int(size * min(CHUNK_SECONDS / seconds, _GROWTH)), 1)
    return learner, from_arrays(blank, joined(records), "The checkpoint", stacked=True)


@eqx.filter_jit
def _scan(method: Method, segments: Segment) -> tuple[Learner, Record]:
    return jax.lax.scan(lambda *both: method.advance(*both), method.learner(), segments)


@eqx.filter_jit
def _fresh(method: Method) -> Learner:
    return _firm(method.learner())


@eqx.filter_jit
def _chunk(
    method: Method, learner: Learner, segments: Segment, span: Int[np.ndarray, " 2"]
) -> tuple[Learner, Record]:
    """Advance through `size` segments from `first`. Their records start a longer, blank stack.

    Both numbers are traced, so every segment goes through the same compiled step wherever the
    chunks are cut, and the bits cannot depend on the clock, a save or a restart.
    """
    first, size = span
    advance = jax.jit(lambda *both: _firm(method.advance(*both)))  # traced once for its two uses
    _, form = jax.eval_shape(advance, learner, take(segments, first))
    room = _CHUNK_NUMBERS // sum(leaf.size for leaf in jax.tree.leaves(form))
    room = min(max(room, 1), len(segments.start))

    def step(i: Any, state: tuple[Learner, Record]) -> tuple[Learner, Record]:
        learner, record = advance(state[0], take(segments, first + i))
        return learner, jax.tree.map(lambda rows, row: rows.at[i].set(row), state[1], record)

    blank = jax.tree.map(lambda leaf: jnp.zeros((room, *leaf.shape), leaf.dtype), form)
    return jax.lax.fori_loop(jnp.zeros_like(size), size, step, (learner, blank))


def _firm[Tree](tree: Tree) -> Tree:
    """Without weak types, which a file does not keep."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), tree)


def _thinned(record: Record, kept: Bool[np.ndarray, " segments"]) -> Record:
    end, saved = (state._replace(weights=state.weights[kept]) for state in record[:2])
    return record._replace(end=end, saved=saved)
