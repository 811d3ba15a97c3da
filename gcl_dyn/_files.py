"""Writing files so that no crash, full disk or second writer leaves half of one."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._errors import InputError

if sys.platform != "win32":
    import fcntl

FORMAT_VERSION = 1  # of everything that the package saves


def write(folder: Path, contents: dict[str, bytes], stale: list[str] | None = None) -> None:
    """Nothing in the folder changes until every new file is whole on disk."""
    drafts = {name: folder / f".{name}.{os.getpid()}.part" for name in contents}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, draft in drafts.items():
            with draft.open("wb") as file:
                file.write(contents[name])
                file.flush()
                os.fsync(file.fileno())
        for name in stale or []:
            (folder / name).unlink(missing_ok=True)
        for name, draft in drafts.items():
            draft.replace(folder / name)
    except OSError as error:
        raise _unwritable(folder, error) from None
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()


def remove_drafts(folder: Path, names: str) -> None:
    """Delete what a killed `write` left of the files that match a pattern. Hold `claimed`."""
    for draft in folder.glob(f".{names}.*.part"):
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make a folder and keep other writers out. One that was made for nothing goes again.

    The lock is on the folder itself, so it leaves no file and ends with the process.
    """
    made = [place for place in (folder, *folder.absolute().parents) if not os.path.exists(place)]
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _unwritable(folder, error) from None
        if not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write to {folder}: it is not a folder that you may change.")
        try:
            if sys.platform != "win32":
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or choose another folder."
            ) from None
        except OSError:
            pass  # some network file systems have no locks; each file is still written whole
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                for place in made:
                    place.rmdir()


def check_format(file: Path, version: Any) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{file} has format {version}, but this gcl-dyn reads {FORMAT_VERSION}. Upgrade it."
        )


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {folder}: {error.strerror}.")
