"""Write a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".svmqp-") as folder:
            yield (draft := Path(folder, target.name))
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(file)}: {error.strerror or error}") from error
