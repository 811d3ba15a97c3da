"""What every continual learner must do: forget less, reduce to fine-tuning, and never peek."""

import functools

import jax
import numpy as np
import pytest

import gcl_dyn as gcl

SIZE, KEY = 96, jax.random.key(0)
MODEL = gcl.models.GCN(6, [8], 4, key=KEY)
SOLVER = gcl.Stackelberg("adam", 60, learning_rate=0.03)
PAST, TODAY = gcl.Cost(memory="integral", current=0.0), gcl.Cost(memory="none")
TASK, PART = np.arange(SIZE) // 32, np.arange(SIZE) // 2 % 4


def stream(held_out=0, future=0):
    """Classes 0 and 1, then 2 and 3 twice. The seeds redraw what training must not depend on."""
    rng = np.random.default_rng(0)
    y = np.arange(SIZE) % 2 + 2 * (TASK > 0)
    x = 1.5 * rng.normal(size=(4, 6))[y] + rng.normal(size=(SIZE, 6))
    senders, receivers = np.arange(SIZE), 32 * TASK + (np.arange(SIZE) + 2) % 32
    if held_out:
        y = np.where(PART >= 2, rng.integers(0, 4, SIZE), y)
    if future:
        y = np.where(TASK == 2, rng.integers(0, 4, SIZE), y)
        x = np.where(TASK[:, None] == 2, 5 * rng.normal(size=x.shape), x)
        receivers = np.where(TASK == 2, rng.integers(0, SIZE, SIZE), receivers)
    masks = dict(train=PART < 2, validation=PART == 2, test=PART == 3)
    present = np.arange(3)[:, None] == TASK
    return gcl.processes.Snapshots([0, 1, 2], x, y, senders, receivers, present=present, **masks)


def replayed(memory, **options):
    return lambda strength: dict(cost=PAST, replay=memory(strength=strength, **options))


def penalised(penalty, scale, **options):
    return lambda strength: dict(cost=TODAY, penalty=penalty(scale * strength, **options))


LEARNERS = {
    "reservoir": replayed(gcl.Reservoir, per_class=4),
    "ER-GNN": replayed(gcl.Balanced, per_class=4, hops=0, rule="coverage"),
    "subgraphs": replayed(gcl.Balanced, per_class=8, fanout=[1]),
    "centres": replayed(gcl.Centres, per_class=2),
    "CaT": replayed(gcl.CaT, per_class=2, steps=5, width=8),
    "EWC": penalised(gcl.EWC, 1e4, samples=4),
    "MAS": penalised(gcl.MAS, 1.0, samples=8),
    "TWP": penalised(gcl.TWP, 1e4),
    "LwF": penalised(gcl.LwF, 1.0),
    "A-GEM": lambda strength: dict(
        cost=PAST, policy=gcl.AGEM(strength=strength), replay=gcl.Balanced(4)
    ),
    "game": lambda strength: dict(
        replayed(gcl.Centres, per_class=2)(strength), policy=gcl.Game(radius=0.05 * strength)
    ),
}


@functools.cache
def learnt(name, strength=1.0, **changes):
    learner = dict(cost=TODAY) if name == "fine-tuning" else LEARNERS[name](strength)
    return gcl.solve(stream(**changes), MODEL, solver=SOLVER, evaluation=PAST, **learner)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner(name):
    solution, idle = learnt(name), learnt(name, 0.0)
    assert (solution.weights == learnt(name, held_out=1).weights).all()
    other = learnt(name, future=1).weights
    assert (solution.weights[:3] == other[:3]).all() and (solution.weights[3] != other[3]).any()

    # A condensed task is learnt from its copies, so with nothing replayed it is not quite the same.
    if name not in ("centres", "CaT", "game"):
        np.testing.assert_allclose(idle.weights, learnt("fine-tuning").weights, atol=1e-9)
    if name == "LwF":  # it keeps the old classes apart, but not above the new ones
        first = stream().graph(0.5)
        margins = [
            np.diff(gcl.predict(s.model(), first)[:32, :2]).ravel() for s in (solution, idle)
        ]
        taught = np.diff(gcl.predict(solution.model(1.0), first)[:32, :2]).ravel()
        assert abs(margins[0] - taught).mean() < 0.9 * abs(margins[1] - taught).mean()
    else:
        assert solution.forgetting[-1] < 0.9 * idle.forgetting[-1]
