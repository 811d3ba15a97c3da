"""One function on many pytrees of one form: compiled once, and shared out among devices."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ._capacity import capacity

_SPLIT, _WHOLE = PartitionSpec("members"), PartitionSpec()
_WIDEST = {False: 16, True: 256}  # members on one device at a time: in a loop, and vectorised
_MEMORY_SHARE = 0.5
_MOST_PROGRAMS = 16
_programs: set[Hashable] = set()


class _Slot(NamedTuple):
    """The place of an array. Random keys travel as their bits, with the name of their kind."""

    shape: tuple[int, ...]
    dtype: Any
    generator: Any

    @staticmethod
    def of(array: Any) -> _Slot:
        return _Slot(array.shape, array.dtype, _keyed(array) and jax.random.key_impl(array))

    def filled(self, array: jax.Array) -> jax.Array:
        return jax.random.wrap_key_data(array, impl=self.generator) if self.generator else array


class Form(NamedTuple):
    """What pytrees must have in common to share a compilation."""

    structure: Any
    leaves: tuple[Any, ...]

    @staticmethod
    def of(tree: Any) -> Form:
        leaves, structure = jax.tree.flatten(tree)
        return Form(structure, tuple(_Slot.of(a) if eqx.is_array(a) else a for a in leaves))

    def filled(self, arrays: Sequence[Any]) -> Any:
        given = iter(arrays)
        leaves = [a.filled(next(given)) if isinstance(a, _Slot) else a for a in self.leaves]
        return jax.tree.unflatten(self.structure, leaves)


class _Program(NamedTuple):
    function: Callable[[Any], Any]
    form: Form
    stacked: tuple[bool, ...]
    mesh: Mesh
    vectorise: bool


class Lanes:
    """A jitted `function`, ready to run on any of the `members`, `width` at a time.

    Members are dictionaries. An array under a name in `shared` is held once if all agree on it.
    Every other array is stacked, so that members which happen to agree do not compile anew.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        members: Sequence[dict[str, Any]],
        shared: Sequence[str],
        mesh: Mesh,
        vectorise: bool,
        width: int | None,
    ) -> None:
        self.columns = list(zip(*map(_arrays, members), strict=True))
        first = members[0]  # JAX flattens a dictionary in the order of its names
        names = [name for name in sorted(first) for _ in _arrays(first[name])]
        stacked = tuple(
            name not in shared or not _agree(column)
            for name, column in zip(names, self.columns, strict=True)
        )
        self.program = _Program(function, Form.of(first), stacked, mesh, vectorise)
        self.constants = [
            None if stack else self._placed(_host(column[0]), _WHOLE)
            for stack, column in zip(stacked, self.columns, strict=True)
        ]
        _make_room(self.program)

        each = -(-(width or len(members)) // mesh.size)
        each = each if width else min(each, _WIDEST[vectorise])
        room = _MEMORY_SHARE * capacity(mesh)
        while True:
            self.width, self.executable = each * mesh.size, self._compiled(each * mesh.size)
            needed = _needed(self.executable)
            if needed <= room or each == 1:
                break
            each = max(int(each * room / needed), 1)

    def __call__(self, chosen: np.ndarray) -> Any:
        """The stacked results of the chosen members, in NumPy, on every host."""
        parts = [self._chunk(chosen[i : i + self.width]) for i in range(0, len(chosen), self.width)]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

    def _chunk(self, chosen: np.ndarray) -> Any:
        # Dealt out like cards, so that a short chunk keeps every device busy.
        mesh = self.program.mesh
        lanes = np.arange(self.width).reshape(mesh.size, -1).T.ravel()[: len(chosen)]
        rows, wanted = np.full(self.width, chosen[0]), np.zeros(self.width, bool)
        rows[lanes], wanted[lanes] = chosen, True
        arrays = [
            self._placed(np.stack([_host(column[row]) for row in rows]), _SPLIT)
            if constant is None
            else constant
            for constant, column in zip(self.constants, self.columns, strict=True)
        ]
        # Gathered afterwards: a collective in the program would time out on a slow member.
        found = jax.block_until_ready(self.executable(self._placed(wanted, _SPLIT), arrays))
        if mesh.is_multi_process:
            found = multihost_utils.process_allgather(found, tiled=True)
        return jax.tree.map(lambda array: np.asarray(array)[lanes], found)

    def _placed(self, array: np.ndarray, spec: PartitionSpec) -> jax.Array:
        sharding = NamedSharding(self.program.mesh, spec)
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    def _compiled(self, width: int) -> Any:
        def stack(like: np.ndarray) -> jax.ShapeDtypeStruct:
            sharding = NamedSharding(self.program.mesh, _SPLIT)
            return jax.ShapeDtypeStruct((width, *like.shape), like.dtype, sharding=sharding)

        arrays = [
            stack(_host(column[0])) if constant is None else constant
            for constant, column in zip(self.constants, self.columns, strict=True)
        ]
        return _run.lower(self.program, stack(np.array(True)), arrays).compile()


@partial(jax.jit, static_argnums=0)
def _run(program: _Program, wanted: jax.Array, arrays: list[jax.Array]) -> Any:
    def on_device(wanted: jax.Array, arrays: list[jax.Array]) -> Any:
        def one(row: list[Any]) -> Any:
            own = [whole if part is None else part for part, whole in zip(row, arrays, strict=True)]
            return program.function(program.form.filled(own))

        def unless_padding(wanted: jax.Array, row: list[Any]) -> Any:
            shapes = jax.eval_shape(one, row)
            return jax.lax.cond(wanted, one, lambda _: jax.tree.map(jnp.zeros_like, shapes), row)

        rows = [a if stack else None for a, stack in zip(arrays, program.stacked, strict=True)]
        if program.vectorise:
            return jax.vmap(one)(rows)
        return jax.lax.map(lambda both: unless_padding(*both), (wanted, rows))

    specs = _SPLIT, [_SPLIT if stack else _WHOLE for stack in program.stacked]
    return jax.shard_map(
        on_device, mesh=program.mesh, in_specs=specs, out_specs=_SPLIT, check_vma=False
    )(wanted, arrays)


def _make_room(program: _Program) -> None:
    """Each kernel that JAX keeps holds memory maps, and a process that runs out of them crashes."""
    if program not in _programs and len(_programs) == _MOST_PROGRAMS:
        _programs.clear()
        jax.clear_caches()
    _programs.add(program)


def _needed(executable: Any) -> int:
    sizes = executable.memory_analysis()
    return sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes


def _arrays(tree: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf)]


def _agree(column: Sequence[Any]) -> bool:
    distinct = list({id(array): array for array in column}.values())
    return all(np.array_equal(_host(distinct[0]), _host(array)) for array in distinct[1:])


def _keyed(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def _host(array: Any) -> np.ndarray:
    array = np.asarray(jax.random.key_data(array) if _keyed(array) else array)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
