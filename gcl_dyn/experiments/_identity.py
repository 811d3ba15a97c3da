"""Digests that tell one experiment from another, so that no folder mixes two."""

import copy
import hashlib
import json
from typing import Any

import jax
import numpy as np

from .._archive import to_host
from .._fingerprint import fingerprint
from ._build import build_process, build_registered
from ._keys import Table
from ._resolve import precision, process_tables


def digest(*parts: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def digest_data(experiment: Table, data: Any) -> str | None:
    """Data count by what the process makes of them, so they may move but not change."""
    if data is None:
        return None
    with precision(experiment):
        process = build_process(experiment, experiment["seed"], data)
    total = hashlib.sha256(repr(process.outline).encode())
    for leaf in jax.tree.leaves(to_host(process)):
        total.update(np.asarray(leaf).tobytes())
    return total.hexdigest()


def fingerprint_of(experiment: Table, data_digest: str | None) -> str:
    """Of the tables, the data, and the code of any class that the user registered."""
    tables = copy.deepcopy(experiment)
    for table in process_tables(tables):
        table.pop("path", None)
        table.get("read", {}).pop("vertices", None)
    with precision(experiment):
        return digest(tables, data_digest, *map(fingerprint, build_registered(experiment)))
