"""Telling the time that a solve runs from the time that JAX spends preparing it."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

from jax import monitoring

from .._archive import RESTORED, SAVING


@contextlib.contextmanager
def timed(seconds: dict[str, float]) -> Iterator[None]:
    """Add this thread's tracing, lowering and compiling to `"compile"`, and the rest to `"run"`.

    Time spent on checkpoints counts for neither. Work restored from one counts as it did then.
    """
    thread, compiling = threading.get_ident(), []
    spans: dict[str, list[tuple[float, float]]] = {SAVING: [], RESTORED: []}

    def listen(event: str, start_time: float, end_time: float, **_: Any) -> None:
        if threading.get_ident() == thread:
            kind = compiling if event.startswith("/jax/core/compile/") else spans.get(event, [])
            kind.append((start_time, end_time))

    monitoring.register_event_time_span_listener(listen)
    started = time.perf_counter()
    try:
        yield
    finally:
        elapsed = time.perf_counter() - started
        monitoring.unregister_event_time_span_listener(listen)
    seconds["compile"] += covered(compiling)
    seconds["run"] += max(elapsed - covered(compiling + spans[SAVING]), 0.0)
    seconds["run"] += sum(end - start for start, end in spans[RESTORED])


def covered(spans: list[tuple[float, float]]) -> float:
    """The length of the union of intervals, since one trace holds others."""
    total, reached = 0.0, -float("inf")
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0.0)
        reached = max(reached, end)
    return total
