"""Writing files so that no crash or full disk leaves half of one."""

import contextlib
import os
from pathlib import Path

from ._errors import InputError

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
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()
