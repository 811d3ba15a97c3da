"""How much memory a device may use."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from jax.experimental import multihost_utils
from jax.sharding import Mesh

_GROUPS, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # in versions 2 and 1 of cgroups


def capacity(mesh: Mesh) -> float:
    """The bytes of the smallest device. Not the free ones, so that each run takes equal chunks."""
    devices = mesh.local_devices
    own = min([psutil.virtual_memory().total, *_limits()]) / len(devices)
    own = min((device.memory_stats() or {}).get("bytes_limit", own) for device in devices)
    if mesh.is_multi_process:
        return float(multihost_utils.process_allgather(np.float32(own)).min())
    return own


def _limits() -> Iterator[int]:
    """Those that a container or a scheduler puts on this process's group, or on one above it."""
    for line in _GROUPS.read_text().splitlines() if _GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents) if controller in _LIMITS else ():
            with contextlib.suppress(OSError, ValueError):  # out of sight, or "max"
                yield int((_MOUNT / controller / folder / _LIMITS[controller]).read_text())
