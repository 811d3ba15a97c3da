"""Time gcl_dyn's features beside their fastest peers, and check that the answers agree.

The status is 1 if a case failed, ran out of time or disagreed with its peer.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from . import harness
from .cases import CASES
from .jobs.commands import PROGRAM

_PEERS = ("torch", "torch_geometric", "torchdiffeq", "scipy", "pandas", "networkx")


def main(argv=None, cases=CASES):
    parser = _parser()
    options = parser.parse_args(argv)
    for name in options.names:
        if not any(name in (case.name, case.group) for case in cases):
            parser.error(f"there is no case or group {name!r}; see --list")
    if options.data and not options.data.is_dir():
        parser.error(f"--data must be a folder; got {options.data}")
    names = set(options.names)
    chosen = [case for case in cases if not names or names & {case.name, case.group}]
    if options.list:
        for case in chosen:
            peers = "; ".join(peer.name for peer in case.peers) or "no peer"
            print(f"{case.name:36}{' '.join(case.sizes):22}{peers}")
        return 0

    wanted = [(case.name, size) for case in chosen for size in case.sizes if size in options.sizes]
    if not wanted:
        parser.error("none of those cases has those sizes; see --list")
    if not options.tables:
        _run(chosen, options)
    stored = harness.load(options.out)
    if not (results := [stored[key] for key in wanted if key in stored]):
        parser.error(f"{options.out} has no results of those cases")
    machines = dict.fromkeys(result["machine"] for result in results)
    print("", *machines, harness.tables(results), sep="\n\n")
    return int(any(map(harness.failed, results)))


def _run(cases, options):
    # JAX would take most of a card on its first use, and leave too little to the other side.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    options.out.mkdir(parents=True, exist_ok=True)
    data, machine = options.data and options.data.resolve(), _machine()
    runner = harness.Runner(data, options.commands, options.limit, options.patience)
    for case in cases:
        for result in runner.results(case, options.sizes):
            harness.save(result | dict(machine=machine), options.out)
            print(harness.line(result), flush=True)


def _machine():
    info = [PROGRAM, "info", "--json"]
    found = json.loads(subprocess.run(info, check=True, stdout=subprocess.PIPE).stdout)
    peers = {d.name: d.version for name in _PEERS for d in metadata.distributions(name=name)}
    versions = ", ".join(f"{name} {at}" for name, at in (found["versions"] | peers).items())
    return f"{', '.join(found['devices'])}; {os.cpu_count()} {platform.machine()} cores; {versions}"


def _parser():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add, sizes = parser.add_argument, dict(choices=harness.SIZES, metavar="SIZE")
    add("names", nargs="*", metavar="NAME", help="cases or groups; by default all")
    add("--sizes", nargs="+", default=harness.SIZES, **sizes, help="of small, large and tenfold")
    about = "the sizes at which the command line is timed too (large); none if left empty"
    add("--commands", nargs="*", default=["large"], **sizes, help=about)
    about = "where results are stored (results/benchmarks); a case that is run again is replaced"
    add("--out", type=Path, default=Path("results/benchmarks"), metavar="FOLDER", help=about)
    about = "holds planetoid_cora and coauthor_physics; otherwise random graphs stand in"
    add("--data", type=Path, metavar="FOLDER", help=about)
    add("--limit", type=float, default=300, metavar="SECONDS", help="for one size of a case (300)")
    about = "for repeating each side's timing (2)"
    add("--patience", type=float, default=2, metavar="SECONDS", help=about)
    add("--list", action="store_true", help="name the cases, their sizes and their peers")
    add("--tables", action="store_true", help="print the stored results, and run nothing")
    return parser


if __name__ == "__main__":
    sys.exit(main())
