"""Time the loading of a large table of events, beside pandas on the same file.

python benchmarks/data.py [--events 5000000] [--vertices 100000] [--json]

The target is twice pandas's time plus 5 s, from the file to a process on the device.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from gcl_dyn.datasets import read
from gcl_dyn.processes import Events

DAYS = 100


def tables(events, vertices):
    """Unsorted events over 100 days, in which a pair meets five times on average."""
    rng = np.random.default_rng(0)
    pairs = rng.integers(vertices, size=(events // 5, 2))
    source, target = pairs[rng.integers(len(pairs), size=events)].T
    seconds = 1_700_000_000 + rng.integers(DAYS * 86400, size=events)
    yield "integer ids, Unix times", dict(source=source, target=target, time=seconds)
    names = np.array([f"user{i}" for i in range(vertices)], object)
    dates = np.datetime_as_string(seconds.astype("datetime64[s]"))
    yield "string ids, ISO dates", dict(source=names[source], target=names[target], time=dates)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arguments, **options))
    return result, time.perf_counter() - start


def measure(path, key):
    pandas = timed(pd.read_csv, path)[1]
    stream, reading = timed(read, path)
    process, building = timed(Events, stream, "1d", key=key)
    return dict(
        events=len(stream),
        edges=process.topology.edges,
        pandas=pandas,
        read=reading,
        process=building,
        total=reading + building,
        target=2 * pandas + 5,
    )


def main():
    parser = argparse.ArgumentParser(description="Time the loading of events.")
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--vertices", type=int, default=100_000)
    parser.add_argument("--json", action="store_true")
    arguments, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        for name, columns in tables(arguments.events, arguments.vertices):
            pd.DataFrame(columns).to_csv(path, index=False)
            results[name] = measure(path, jax.random.key(0))
    table = pd.DataFrame.from_dict(results, orient="index").round(2)
    print(json.dumps(results, indent=2) if arguments.json else f"Seconds\n{table.to_string()}")


if __name__ == "__main__":
    main()
