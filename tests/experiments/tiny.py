"""One small problem for all tests of sweeps and searches, so that they share its compilations."""

import contextlib

import jax
import numpy as np

EXPERIMENT = """
precision = "float64"
seeds = 2
[process]
path = "graph.npz"
[model]
kind = "sgc"
init = "glorot"
[cost]
loss = "squared"
memory = "none"
[solver]
kind = "stackelberg"
descent_steps = 10
optimizer = "sgd"
learning_rate = 0.1
batch_size = 4
"""
RATE = "solver.learning_rate"


def save(folder, *, flip_test_labels=False, validation=True):
    """Three tasks on a ring. Returns the experiment's file."""
    generator, ring = np.random.default_rng(0), np.arange(30)
    y = generator.integers(2, size=(3, 30))
    x = y[..., None] + generator.normal(size=(3, 30, 2))
    masks = dict(
        train=ring < 10, validation=(ring >= 10) & (ring < 22) & validation, test=ring >= 22
    )
    y = np.where(masks["test"] & flip_test_labels, 1 - y, y)
    edges = dict(senders=ring, receivers=np.roll(ring, 1))
    np.savez(folder / "graph.npz", t=[5.0, 6.0, 8.0], x=x, y=y, **edges, **masks)
    (folder / "a.toml").write_text(EXPERIMENT)
    return folder / "a.toml"


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}


@contextlib.contextmanager
def compilations():
    """A list that grows by one whenever XLA compiles."""
    events = []

    def listen(event, duration, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            events.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
