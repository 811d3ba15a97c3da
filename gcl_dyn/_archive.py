"""Any pytree's arrays as a file, by name, with checksums and without pickle.

write(folder, {"state.npz": pack(to_arrays(state), step=3)})
arrays, header = unpack(folder / "state.npz")
state = from_arrays(fresh_state, arrays, folder / "state.npz")
"""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ._errors import InputError
from ._files import FORMAT_VERSION, check_format

Arrays = dict[str, np.ndarray]
_HEADER = "header.json"

# Time spans for `jax.monitoring`: one spent on checkpoints, and one as long as the work restored.
SAVING, RESTORED = "/gcl_dyn/checkpoint/saving", "/gcl_dyn/checkpoint/restored"


class ArchiveError(InputError):
    """A saved file is damaged, or does not fit what it was to restore."""


def to_host[Tree](tree: Tree) -> Tree:
    """The tree with NumPy arrays. A random key becomes its bits."""

    def plain(leaf: Any) -> Any:
        return jax.random.key_data(leaf) if _is_key(leaf) else leaf

    return jax.device_get(jax.tree.map(plain, tree))


def to_arrays(tree: Any) -> Arrays:
    """Each array of a tree, named by its path, such as `.solver_state.optimizer[0].count`."""
    leaves = jax.tree.leaves_with_path(to_host(eqx.filter(tree, eqx.is_array)))
    return {jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in leaves}


def from_arrays[Tree](like: Tree, arrays: Arrays, source: Any, *, stacked: bool = False) -> Tree:
    """`like` with these arrays, on the device. If `stacked`, their first axes may be any length."""
    wanted = to_arrays(like)
    for name in sorted(wanted.keys() | arrays.keys()):
        saved, needed = (_form(each.get(name), stacked) for each in (arrays, wanted))
        if saved != needed:
            raise ArchiveError(
                f"{source} has {saved} for {name}, where {needed} is needed. It was saved with "
                "other settings, or by another release of gcl-dyn."
            )

    def restore(path: Any, leaf: Any) -> Any:
        if not eqx.is_array(leaf):
            return leaf
        name = jax.tree_util.keystr(path)
        array = jax.device_put(arrays[name].view(wanted[name].dtype))
        if _is_key(leaf):
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
        return array

    return jax.tree.map_with_path(restore, like)


def pack(arrays: Arrays, **header: Any) -> bytes:
    """An `.npz` file of the arrays, with a header of anything that JSON can hold."""
    header = header | dict(format_version=FORMAT_VERSION, arrays=list(arrays))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_HEADER, json.dumps(header, default=np.generic.item))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(file: Path) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and the header that `pack` was given."""
    try:
        with zipfile.ZipFile(file) as archive:
            header = json.loads(archive.read(_HEADER))
            check_format(file, header.pop("format_version"))
            # Reading a member whole, before NumPy sees any of it, tests its checksum.
            members = ((name, archive.read(f"{name}.npy")) for name in header.pop("arrays"))
            return {name: np.load(io.BytesIO(member)) for name, member in members}, header
    except InputError, MemoryError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except Exception as error:  # a damaged zip file can raise nearly anything
        raise ArchiveError(f"{file} is damaged ({error}).") from None


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _form(array: np.ndarray | None, stacked: bool) -> str:
    if array is None:
        return "nothing"
    # A file knows the types that NumPy lacks, such as bfloat16, by their size alone.
    dtype = f"{array.itemsize} bytes" if array.dtype.kind == "V" else array.dtype.name
    return f"{dtype}{list(array.shape[stacked:])}"
