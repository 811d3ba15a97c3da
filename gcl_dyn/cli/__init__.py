"""The `gcl-dyn` command. JAX is imported only once a subcommand runs, so `--help` is instant."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Any

from . import _parser

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 for a numerical failure, or 2 for a mistake in the input."""
    arguments = _parser.parser().parse_args(argv)
    if argv is None:  # the process is ours, and would spend a fifth of a short run collecting
        gc.set_threshold(2_000_000)
        atexit.register(gc.freeze)
    from .._errors import InputError, SolveError
    from . import _commands

    try:
        getattr(_commands, arguments.command)(arguments)
    except InputError as error:
        return _fail(error, 2)
    except SolveError as error:
        return _fail(error, 1)
    except MemoryError as error:
        return _fail(f"This needs more memory than the machine has. {error}", 2)
    except KeyboardInterrupt:
        return _fail("Interrupted." + " Repeat the command to resume." * ("out" in arguments), 130)
    return 0


def _fail(message: Any, status: int) -> int:
    print(f"gcl-dyn: {message}", file=sys.stderr)
    return status
