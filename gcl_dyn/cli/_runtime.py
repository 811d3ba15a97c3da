"""JAX's settings for the whole process, which the library leaves alone: its cache and its hosts."""

import os
import re

import jax
import platformdirs

from .._errors import InputError


def cache_folder() -> str:
    return os.environ.get("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("gcl-dyn"))


def cache_compilations() -> None:
    """Let later runs of the same shapes skip compiling."""
    jax.config.update("jax_include_full_tracebacks_in_locations", False)  # they slow lowering
    folder = cache_folder()
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)  # private, since it holds code that is run
    except OSError:
        return  # a read-only home costs time, but is no reason to stop
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def join_hosts(address: str | None, size: int | None, rank: int | None, find: bool) -> None:
    """Join the hosts that are named, or else those that JAX can `find`, if either."""
    named = (address, size, rank) != (None, None, None)
    if named and not (rank in range(size or 0) and re.fullmatch(r".+:\d+", address or "")):
        raise InputError(
            "Give --coordinator HOST:PORT, --processes N and --rank from 0 to N - 1 together; got "
            f"{address}, {size} and {rank}."
        )
    try:
        if named:
            jax.distributed.initialize(address, size, rank, cluster_detection_method="deactivate")
        elif find:
            jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the other hosts: {error} Check --coordinator, --processes and --rank."
        ) from None
