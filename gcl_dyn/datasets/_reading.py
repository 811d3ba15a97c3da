"""One message for whatever goes wrong while a file is parsed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from .._errors import InputError


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the expected encoding. Save it as UTF-8, or pass its "
            "encoding, such as 'utf-16' or 'cp1252'."
        ) from None
    except Exception as error:  # each library and compression has errors of its own
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip()
        raise InputError(f"Cannot read {path}: {cause}") from None
