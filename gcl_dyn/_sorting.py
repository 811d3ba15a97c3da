"""Sorting and grouping whole numbers on the host, several times quicker than `np.unique`."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

Ints = Int[np.ndarray, " rows"]


class Groups(NamedTuple):
    """The distinct `keys` in rising order, the `first` row of each, and the `group` of each row."""

    keys: Int[np.ndarray, " groups"]
    first: Int[np.ndarray, " groups"]
    group: Ints


def sort_order(keys: Ints) -> Ints:
    """A stable `argsort` of keys from 0 up, as a plain sort with the row in the low bits."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)) >> (room := 63 - bits):
        order = sort_order(keys & (2**room - 1))
        return order[sort_order(keys[order] >> room)]
    packed = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys), dtype=np.min_scalar_type(-len(keys) - 1))
    packed.sort()
    packed &= 2**bits - 1
    return packed


def changes(*columns: np.ndarray) -> Bool[np.ndarray, " rows"]:
    """Where a run of equal rows starts."""
    new = np.zeros(len(columns[0]), bool)
    new[:1] = True
    for column in columns:
        new[1:] |= column[1:] != column[:-1]
    return new


def distinct(*keys: Ints) -> Ints:
    """The values in any of the arrays, in rising order."""
    ordered = np.concatenate(keys)
    ordered.sort()
    return ordered[changes(ordered)]


def grouped(keys: Ints) -> Groups:
    order, group = sort_order(keys), np.empty(len(keys), np.int64)
    new = changes(ordered := keys[order])
    group[order] = new.cumsum() - 1
    return Groups(ordered[new], order[new], group)


def pair_codes(senders: Ints, receivers: Ints, vertices: int, directed: bool = False) -> Ints:
    """One number for each pair of vertices, which `np.divmod(codes, vertices)` undoes."""
    if not directed:
        senders, receivers = np.minimum(senders, receivers), np.maximum(senders, receivers)
    return senders.astype(np.int64) * vertices + receivers
