"""The keys that a table takes, read from the signature of what it makes."""

import dataclasses
import functools
import inspect
import operator
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Table = dict[str, Any]
REQUIRED = inspect.Parameter.empty


class Key(NamedTuple):
    type: Any
    default: Any = REQUIRED


@dataclasses.dataclass(frozen=True)
class Kind:
    """`make` is called with the table's keys, except the `extra` ones, which are for the caller.

    `supplied` names arguments that the table does not give. `defaults` go before those of `make`.
    """

    make: Callable[..., Any] | None
    supplied: tuple[str, ...] = ()
    extra: dict[str, Key] = dataclasses.field(default_factory=dict)
    defaults: Table = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return {} if self.make is None else parameters_of(self.make)

    @functools.cached_property
    def keys(self) -> dict[str, Key]:
        own = {
            name: key for name, key in keys_of(self.parameters).items() if name not in self.supplied
        }
        keys = self.extra | own
        return keys | {name: Key(keys[name].type, value) for name, value in self.defaults.items()}


class Registered(Kind):
    """A user's class, which need not be annotated: any argument that TOML can spell is a key."""

    @functools.cached_property
    def keys(self) -> dict[str, Key]:
        return {
            name: Key(Any, p.default)
            for name, p in self.parameters.items()
            if name != "key"
            and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            and (p.default is REQUIRED or isinstance(p.default, _SPELLED))
        }


_SPELLED = bool | int | float | str | list | tuple | dict | None


def parameters_of(make: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    # Equinox's metaclass hides the signature of a class, but not that of its __init__.
    function = make.__init__ if isinstance(make, type) else make
    return {k: v for k, v in inspect.signature(function).parameters.items() if k != "self"}


def keys_of(parameters: dict[str, inspect.Parameter]) -> dict[str, Key]:
    """The arguments that TOML can give, each with the part of its type that TOML can spell."""
    keys = {}
    for name, (hint, default) in ((k, (p.annotation, p.default)) for k, p in parameters.items()):
        union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        plain = [
            option
            for option in (typing.get_args(hint) if union else [hint])
            if option in (bool, int, float, str) or typing.get_origin(option) is Sequence
        ]
        if name in _NESTED:
            keys[name] = Key(dict, {} if default is REQUIRED else default)
        elif hint is Any:  # a number that may be traced, unless it is listed
            keys[name] = Key(_UNTYPED.get(name, float), default)
        elif plain:
            keys[name] = Key(functools.reduce(operator.or_, plain), default)
    return keys


_NESTED = ("process", "augment", "quadrature", "head")  # keys that are tables themselves
_UNTYPED = dict(
    radius=float | dict[str, float],
    beta=float | dict[str, float],
    optimizer=str,
    positions=list[list[float]],
    save_at=int | list[float],
)
