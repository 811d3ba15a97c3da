"""Whole calls of the command line. This module stays light, so that the peak memory is theirs."""

import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from ..harness import Work

PROGRAM = Path(sysconfig.get_path("scripts"), "gcl-dyn")


def call(words, **environment):
    done = subprocess.run(
        [PROGRAM, *map(str, words)], env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"gcl-dyn ended with status {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def command(words, **_):
    return Work(lambda: call(words), lambda _: {})


def preset(folder, data, name, cold=False, path=None, **_):
    """From the command to the figure. A `cold` call gets an empty compilation cache each time."""

    def run():
        out = Path(tempfile.mkdtemp(dir=folder))
        cache = dict(JAX_COMPILATION_CACHE_DIR=str(out / "cache")) if cold else {}
        changes = ["--set", f"process.path={path}"] if path else []
        call(["run", name, "--out", out / "run", *changes], **cache)
        return dict(figure=(out / "run" / "value.png").stat().st_size)

    return Work(run)
