import os
import subprocess
import sys

import numpy as np
import optax
import pytest

from gcl_dyn._fingerprint import fingerprint

# A user's script, with most of the ways in which one can hold a number.
SCRIPT = """
import functools, diffrax, equinox as eqx, jax, jax.numpy as jnp, numpy as np, optax, scipy.sparse

SCALE, NAMES, MATRIX = 2.0, {"a", "b", "c", "d"}, scipy.sparse.eye(3).tocsr() * 3.0

def helper(x, shift=4.0):
    return x * 5.0 + shift if x is not None else helper(0)

class Settings:
    gain = 6.0
    def __init__(self):
        self.table = {name: np.full(2, 7.0) for name in NAMES}

class Network(eqx.Module):
    weight: jax.Array
    activation: object
    def __call__(self, x):
        return jnp.tanh(x) * SCALE * 8.0

def make(depth):
    settings = Settings()
    return lambda t: [helper(t) * depth * MATRIX for _ in settings.table]

things = (
    Network(np.full(3, 9.0), jax.nn.relu),
    make(10.0),
    jax.jit(lambda x: x + 11.0),
    eqx.filter_jit(lambda x: x + 12.0),
    functools.partial(helper, shift=13.0),
    optax.chain(optax.clip(14.0), optax.adam(optax.exponential_decay(15.0, 3, 0.5))),
    diffrax.Kvaerno5(),
)
"""


def of(script):
    scope = dict(__name__="__main__")
    exec(script, scope)
    return fingerprint(scope["things"])


def test_another_process_agrees():
    code = SCRIPT + "from gcl_dyn._fingerprint import fingerprint; print(fingerprint(things))"
    env = os.environ | dict(PYTHONHASHSEED="1")
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, check=True)
    assert done.stdout.decode().strip() == of(SCRIPT) == of("\n\n# moved down\n" + SCRIPT)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((f"{number}.0", f"{number}.5") for number in range(2, 16)),
        ("jnp.tanh", "jnp.sin"),
        ("nn.relu", "nn.gelu"),
        ("optax.adam", "optax.nadam"),
        ("Kvaerno5", "Kvaerno3"),
        ("x + 11", "x - 11"),
    ],
)
def test_every_change_shows(old, new):
    place = SCRIPT.index(old)
    assert of(SCRIPT[:place] + new + SCRIPT[place + len(old) :]) != of(SCRIPT)


def test_arrays_count_by_type_shape_and_content():
    zeros = np.zeros((2, 3))
    unlike = [zeros, zeros.T, zeros.astype(int), zeros + 1, (zeros,), optax.sgd(1.0)]
    assert len(set(map(fingerprint, unlike))) == len(unlike)
    assert fingerprint((zeros, zeros)) == fingerprint((zeros, np.asfortranarray(zeros)))
