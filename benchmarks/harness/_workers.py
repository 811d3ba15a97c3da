"""Processes for the sides of a case. Each is forked from one that has only done the importing."""

import contextlib
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import time
import traceback

import psutil

from ._side import Side


class Failure(Exception):
    """A worker raised, died or ran out of time."""


class Missing(Failure):
    """A module that a side imports is not installed."""


class Nursery:
    def __init__(self, module):
        self.pipe, far = multiprocessing.Pipe()
        spawn = multiprocessing.get_context("spawn")
        spawn.Process(target=_breed, args=(module, far), daemon=True).start()
        far.close()
        self.missing = self.pipe.recv()

    def worker(self, cache):
        if self.missing:
            raise Missing(self.missing)
        near, far = multiprocessing.Pipe()
        with far:
            self.pipe.send((far, cache))
            return Worker(near, psutil.Process(self.pipe.recv()))


class Worker(contextlib.AbstractContextManager):
    """It is suspended between calls, so that its spinning threads cannot slow the other side."""

    def __init__(self, pipe, process):
        self.pipe, self.process = pipe, process

    def ask(self, deadline, method, *arguments):
        try:
            self.process.resume()
            self.pipe.send((method, arguments))
            if not self.pipe.poll(max(deadline - time.monotonic(), 0)):
                raise Failure("over the time limit")
            error, result = self.pipe.recv()
            self.process.suspend()
        except EOFError, OSError, psutil.NoSuchProcess:
            raise Failure("the process died, perhaps for want of memory") from None
        if error:
            raise Failure(error)
        return result

    def __exit__(self, *_):
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [*self.process.children(recursive=True), self.process]:
                process.kill()
        self.pipe.close()


def _breed(module, pipe):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the harness ends its workers itself
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        return pipe.send(str(error))
    except Exception:
        pass  # each worker will raise it again, and report it
    gc.freeze()  # or a worker's first collections would copy every page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    pipe.send(None)
    with contextlib.suppress(EOFError):
        while True:
            far, cache = pipe.recv()
            if (pid := os.fork()) == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                try:
                    _serve(far, cache)
                finally:
                    os._exit(0)
            far.close()
            pipe.send(pid)


def _serve(pipe, cache):
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
    if jax := sys.modules.get("jax"):  # it has read the environment already
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    side = Side()
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send((None, getattr(side, method)(*arguments)))
        except Exception:
            pipe.send((traceback.format_exc(), None))
