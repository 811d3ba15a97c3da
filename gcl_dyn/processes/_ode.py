"""The solution of an ODE, stored so that it is smooth on each piece."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._arrays import Scalar, divide, to_device, traced
from .._errors import InputError, require_memory
from .._stepping import step_through
from ._base import Index

_DEGREE = 16
_NODES = -np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)
_FIT = np.linalg.inv(np.polynomial.chebyshev.chebvander(_NODES, _DEGREE))

Field = Callable[[Index, Scalar, Array], Array]


class Orbit(eqx.Module):
    """The state under `d state / dt = field(piece, t, state)`, as a Chebyshev series per piece.

    A solver's own interpolant has a kink at every step, which would spoil the cost's quadrature.
    """

    coefficients: Float[Array, "pieces terms vertices width"]

    def __init__(self, field: Field, initial: Array, breakpoints: Any) -> None:
        pieces = len(breakpoints) - 1
        require_memory(
            (pieces + 3) * (_DEGREE + 1) * initial.size * initial.dtype.itemsize,
            f"The motion of {initial.shape[0]:,} vertices over {pieces:,} pieces",
        )
        times = to_device(np.asarray(breakpoints, float))
        coefficients, resolved = _integrate(field, initial, times)
        if traced(resolved):  # a solve on it then fails, and spoils no other member of a batch
            coefficients = jnp.where(resolved.all(), coefficients, jnp.nan)
        else:
            for piece in np.flatnonzero(~np.asarray(resolved))[:1]:
                raise InputError(
                    "The motion blows up, or is too fast for a polynomial on each piece to follow. "
                    "Raise pieces, or slow the motion down. It first fails after "
                    f"t = {breakpoints[piece]:g}."
                )
        self.coefficients = coefficients

    def __call__(self, piece: Index, share: Scalar) -> Float[Array, "vertices width"]:
        """The state when the given share of a piece has passed."""
        s = (2 * share - 1).astype(self.coefficients.dtype)
        terms = [jnp.ones_like(s), s]
        while len(terms) <= _DEGREE:
            terms.append(2 * s * terms[-1] - terms[-2])
        return jnp.tensordot(jnp.stack(terms), self.coefficients[piece], 1, precision="highest")


@eqx.filter_jit
def _integrate(field: Field, initial: Array, times: Array) -> tuple[Array, Array]:
    dtype = initial.dtype
    solved, fitted = (1e-10, 1e-6) if dtype == np.float64 else (1e-6, 1e-4)
    shares, fit = (jnp.asarray(array, dtype) for array in ((_NODES + 1) / 2, _FIT))

    def solve(state: Array, piece: Index) -> tuple[Array, tuple[Array, Array]]:
        start, length = times[piece], times[piece + 1] - times[piece]
        states = step_through(
            diffrax.ODETerm(lambda s, y, _: length * field(piece, start + s * length, y)),
            diffrax.Tsit5(),
            diffrax.PIDController(solved, solved),
            (shares[0], shares[-1]),
            shares[-1] / 2,
            state,
            saves=shares,
        ).saved
        series = jnp.tensordot(fit, states, 1, precision="highest")
        tail = divide(jnp.abs(series[-2:]).max(), jnp.abs(initial).max() + jnp.abs(states).max())
        return states[-1], (series, tail <= fitted)

    return jax.lax.scan(solve, initial, jnp.arange(len(times) - 1, dtype="int32"))[1]
