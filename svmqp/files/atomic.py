"""Write a file whole or not at all."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from svmqp.errors import InputError

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(file: FilePath) -> Iterator[Path]:
    """A path with the same name to write to, which replaces ``file`` if the block succeeds."""
    target = Path(file).resolve()
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        with _draft_folder(target.parent) as folder:
            yield (draft := folder / target.name)
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(file)}: {error.strerror or error}") from error


@contextmanager
def _draft_folder(parent: Path) -> Iterator[Path]:
    # tempfile passes mode 0o700 to mkdir, which on Windows sets an access list for the owner
    # alone. A file keeps that list when it is moved out. chmod leaves access lists as they are.
    folder = parent / f".svmqp-{secrets.token_hex(8)}"
    folder.mkdir()
    try:
        with suppress(OSError):  # FAT and some network drives have no modes.
            folder.chmod(folder.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
