"""Compiling the programs that a solve is made of."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import equinox as eqx
import jax

from ._arrays import transformed

Function = TypeVar("Function", bound=Callable[..., Any])

_SMALL = 2**11  # edges and vertices
# XLA's older CPU emitters compile in half the time, and run a fifth slower. JAX 0.10 has them.
_QUICKLY = dict(xla_cpu_use_fusion_emitters=False)


def compiled(function: Function) -> Function:
    """`eqx.filter_jit`, which on a small graph favours the time to compile over the time to run."""
    usual, quick = (eqx.filter_jit(function, compiler_options=o) for o in (None, _QUICKLY))
    if jax.__version_info__ >= (0, 11):
        return cast(Function, usual)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        # Only the outermost program can take options. A graph is as large as its indices.
        arrays = [leaf for leaf in jax.tree.leaves(arguments) if eqx.is_array(leaf)]
        small = all(array.size <= _SMALL for array in arrays if array.dtype == "int32")
        return (quick if small and not transformed() else usual)(*arguments)

    return cast(Function, call)
