"""The main solves, lowered for a GPU and a TPU. Lowering needs neither, and compiles nothing."""

import re

import diffrax
import equinox as eqx
import jax
import numpy as np
import pytest

import gcl_dyn as gcl
from gcl_dyn.processes import Snapshots
from tests import dense


def exported(function, *arguments):
    """JAX refuses to export a callback to the host, so this fails if there is one."""
    arrays, rest = eqx.partition(arguments, eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)

    def flat(*leaves):
        return jax.tree.leaves(function(*eqx.combine(structure.unflatten(leaves), rest)))

    return jax.export.export(jax.jit(flat), platforms=["cuda", "tpu"])(*leaves).mlir_module()


def check(module):
    assert not re.search(r"custom_call @\S*(callback|cpu_|lapack)", module)
    products = [line for line in module.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line] == []


@pytest.fixture(autouse=True)
def settings():
    """Single precision, under a caller who has asked for coarse products."""
    with jax.enable_x64(False), jax.default_matmul_precision("bfloat16"):
        yield
        assert jax.config.jax_default_matmul_precision == "bfloat16"


def drifting():
    return dense.drifting(times=(0, 1, 2)), dense.small_gcn()


def tasks():
    arrays = dense.random_graphs(0, 3, outputs=3, classes=True)
    return Snapshots(np.arange(3), **arrays), dense.small_gcn(outputs=3)


def linear():
    process = dense.drifting()
    return process, gcl.models.SGC(process.features, process.outputs, 1, init="zeros")


SOLVES = {
    "descent with its terms": (drifting, lambda: dict(terms=True)),
    "game": (drifting, lambda: dict(policy=gcl.Game())),
    "stackelberg with replay": (
        tasks,
        lambda: dict(policy=gcl.Game(), solver=gcl.Stackelberg("adam", 2), replay=gcl.Reservoir(2)),
    ),
    "implicit": (linear, lambda: dict(solver=diffrax.Kvaerno3())),
    "minimisers": (linear, lambda: dict(policy=gcl.Optimal())),
    "riccati": (linear, lambda: dict(policy=gcl.Optimal(0.1))),
    "optimised": (drifting, lambda: dict(policy=gcl.Optimal(0.1, nodes=3, panels=1))),
}


def solve(process, model, options):
    solution = gcl.solve(process, model, save_at=2, max_steps=16, throw=False, **options)
    return solution.value, solution.weights, solution.scores, solution.terms, solution.successful


@pytest.mark.parametrize("name", SOLVES)
def test_a_solve_stays_on_the_device_in_full_precision(name):
    problem, options = SOLVES[name]
    check(exported(solve, *problem(), options()))


def test_so_does_a_batch_of_solves():
    def sweep(process, model, rates):
        return jax.vmap(lambda rate: solve(process, model, dict(policy=gcl.Descent(rate))))(rates)

    check(exported(sweep, *linear(), np.ones(2, "float32")))


def test_so_do_the_shifts(monkeypatch):
    """They end on the host, so this exports the one program that they run."""
    from gcl_dyn.dynamics import _shifts

    class Exported(Exception):
        pass

    def export(*arguments):
        check(exported(program, *arguments))
        raise Exported

    program = _shifts._shifts
    monkeypatch.setattr(_shifts, "_shifts", export)
    solution = gcl.solve(*linear(), gcl.Cost(memory="none"), solver=gcl.Stackelberg("sgd", 1))
    with pytest.raises(Exported):
        gcl.shifts(solution)


def test_the_checks_can_fail():
    x = np.ones((2, 2), "float32")
    with pytest.raises(AssertionError):
        check(exported(lambda x: x @ x, x))
    with pytest.raises((ValueError, NotImplementedError), match="callback"):
        exported(lambda x: eqx.error_if(x, x < 0, "negative"), x)
