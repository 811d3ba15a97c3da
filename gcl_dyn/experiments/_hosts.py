"""Keeping hosts in step while only the first one touches the disk."""

from collections.abc import Callable

import jax
import msgspec
import numpy as np
from jax.experimental import multihost_utils

from .._errors import InputError


def on_first_host[Value](action: Callable[[], Value]) -> Value:
    """Every host gets the action's value, which must be plain data, or else its `InputError`."""
    if jax.process_count() == 1:
        return action()
    message = b""
    if jax.process_index() == 0:
        try:
            message = msgspec.msgpack.encode([action(), None])
        except InputError as error:
            message = msgspec.msgpack.encode([None, str(error)])
    size = int(multihost_utils.broadcast_one_to_all(np.uint32(len(message))))
    room = max(1 << size.bit_length(), 1024)  # each length compiles anew, so there are few
    words = multihost_utils.broadcast_one_to_all(np.frombuffer(message.ljust(room), np.uint32))
    value, refusal = msgspec.msgpack.decode(np.asarray(words, np.uint32).tobytes()[:size])
    if refusal is not None:
        raise InputError(refusal)
    return value


def require_agreement(fingerprint: str) -> None:
    if jax.process_count() > 1:
        own = np.frombuffer(fingerprint.encode(), np.uint8)
        for i in np.flatnonzero((multihost_utils.process_allgather(own) != own[None]).any(1))[:1]:
            raise InputError(
                f"Process {i} has another experiment or other data than process "
                f"{jax.process_index()}. Give every host the same command and the same files."
            )
