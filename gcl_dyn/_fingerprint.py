"""A digest of any object that is the same in every process, functions and closures included."""

import dataclasses
import functools
import hashlib
import inspect
import sys
import types
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ._archive import to_host

_PLAIN = (types.NoneType, bool, int, float, complex, str, bytes, np.dtype, types.EllipsisType)


def fingerprint(thing: Any) -> str:
    """Objects count by their type and contents, and never by their address.

    Installed code counts by its name and what it closes over, which is where an Optax optimiser
    keeps its settings. A user's own code counts by its bytecode and the globals that it reads.
    """
    known: dict[int, tuple[Any, bytes]] = {}  # holding each object keeps its id from being reused

    def digest(item: Any) -> bytes:
        if id(item) not in known:
            known[id(item)] = item, b"cycle"
            total = hashlib.sha256(type(item).__qualname__.encode())
            if isinstance(item, _PLAIN):
                total.update(repr(item).encode())
            elif eqx.is_array(item) and not (array := np.asarray(to_host(item))).dtype.hasobject:
                total = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
                total.update(array.ravel().view(np.uint8).data)
            elif isinstance(item, set | frozenset | dict):  # their order may vary by process
                members = item.items() if isinstance(item, dict) else item
                total.update(b"".join(sorted(map(digest, members))))
            else:
                total.update(b"".join(map(digest, _parts(item))))
            known[id(item)] = item, total.digest()
        return known[id(item)][1]

    return digest(thing).hex()


def _parts(item: Any) -> list[Any]:
    if isinstance(item, types.ModuleType):
        return [item.__name__]
    if isinstance(item, type):
        own = [base for base in item.__mro__ if not _installed(base.__module__)]
        members = [member for base in own for member in vars(base).items()]
        return [item.__qualname__, *(member for member in members if _computes(*member))]
    if isinstance(item, types.FunctionType):
        return _function(item)
    if isinstance(item, types.CodeType):
        return [item.co_code, item.co_consts, item.co_names]
    if isinstance(item, property):
        return [item.fget]
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, types.MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, jax.tree_util.PyTreeDef):
        return [item.node_data(), *item.children()]
    if dataclasses.is_dataclass(item):
        # Leaving out what is absent lets a release add an optional part.
        fields = [(f.name, getattr(item, f.name, None)) for f in dataclasses.fields(item)]
        return [type(item), *(pair for pair in fields if pair[1] is not None)]
    if isinstance(item, list | tuple):
        return list(item)
    if hasattr(item, "__wrapped__"):  # jit, custom_jvp, staticmethod and the like
        return [item.__wrapped__]
    try:
        state = item.__reduce_ex__(4)  # how Python would copy it
    except Exception:
        return []
    return [type(item), state if isinstance(state, str) else [*state[1:3], *map(_all, state[3:5])]]


def _function(function: types.FunctionType) -> list[Any]:
    parts = [function.__qualname__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        parts.append(None if cell == types.CellType() else cell.cell_contents)
    scope = function.__globals__  # `functools.wraps` disguises `__module__`, but not this
    if not _installed(scope.get("__name__", "")):
        read = sorted(_names(function.__code__) & scope.keys())
        return [*parts, function.__code__, *((name, scope[name]) for name in read)]
    return [*parts, function.__code__] if function.__name__ == "<lambda>" else parts


def _names(code: types.CodeType) -> set[str]:
    inner = [_names(constant) for constant in code.co_consts if inspect.iscode(constant)]
    return set(code.co_names).union(*inner)


def _computes(name: str, member: Any) -> bool:
    """Whether a member of a class is its author's, rather than one that Python or Equinox adds."""
    return name == "__call__" or not (name.startswith(("__", "_abc_")) or member is None)


def _installed(module: str) -> bool:
    package = module.partition(".")[0]
    if package == "gcl_dyn" or package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return package != "__main__" and not {"site-packages", "dist-packages"}.isdisjoint(
        Path(file).parts
    )


def _all(items: Any) -> list[Any]:
    return [] if items is None else list(items)
