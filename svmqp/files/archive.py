"""The container of a model file: a JSON header and NumPy arrays in an uncompressed ZIP archive."""

import copy
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib import format as npy

from svmqp.errors import InputError
from svmqp.files.atomic import FilePath, replacing
from svmqp.numerics.limits import require_memory

FORMAT, VERSION = "svmqp model", 2
_HEADER = "header.json"


def write_archive(file: FilePath, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write the file whole or not at all. Members carry no date, so that files repeat."""
    text = json.dumps(
        {"format": FORMAT, "version": VERSION, **header, "arrays": list(arrays)}, indent=1
    )
    with replacing(file) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.ascontiguousarray(array), (1, 0), allow_pickle=False)


class Archive:
    """An open model file. Nothing read from it can be larger than the file itself."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, self._size = archive, size
        self.header = json.loads(self._member(_HEADER))
        self._names, self._prefix = set(self.header.get("arrays", ())), ""

    def part(self, prefix: str, header: Mapping[str, Any]) -> "Archive":
        """The arrays whose names start with ``prefix``, under a header of their own."""
        part = copy.copy(self)
        part.header, part._prefix = header, prefix
        return part

    def __contains__(self, name: str) -> bool:
        # The header has a checksum, and the archive's own list of names has none.
        return self._prefix + name in self._names

    def array(self, name: str, kinds: str, shape: tuple[int | None, ...]) -> Any:
        """An array of one of NumPy's ``kinds``, in a shape where None is any length."""
        content = self._member(f"{self._prefix}{name}.npy")
        array = npy.read_array(io.BytesIO(content), allow_pickle=False)
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not fits or array.dtype.kind not in kinds:
            raise ValueError(f"{name} has the wrong type or shape")
        return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)

    def floats(self, name: str, *shape: int | None) -> Any:
        """A finite float64 array."""
        array = self.array(name, "f", shape).astype(np.float64, copy=False)
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
        return array

    def _member(self, name: str) -> bytes:
        member = self._archive.getinfo(name)
        stored = member.compress_type == zipfile.ZIP_STORED
        if not stored or not member.file_size == member.compress_size <= self._size:
            raise ValueError(f"{name} is compressed, or does not have the size that it claims")
        return self._archive.read(member)


def require_fit(holds: Any, what: str) -> None:
    """Report damage, within ``reading_archive``, unless a condition holds."""
    if not holds:
        raise ValueError(f"{what} does not fit the rest of the model")


@contextmanager
def reading_archive(file: FilePath) -> Iterator[Archive]:
    """Open a model file. Whatever the block cannot make sense of is an error that names it."""
    name = os.fspath(file)
    require_memory(2 * (size := os.path.getsize(file)), f"loading {name}")
    refusal = f"{name} is not an svmqp model file"
    try:
        with zipfile.ZipFile(file) as members:
            archive = Archive(members, size) if _HEADER in members.namelist() else None
            if archive is not None and archive.header.get("format") == FORMAT:
                if (version := archive.header["version"]) in range(1, VERSION + 1):
                    yield archive
                    return
                refusal = (
                    f"{name} has version {version!r} of the model format, and this svmqp reads "
                    f"versions up to {VERSION}; a newer file needs a newer svmqp"
                )
    # ZIP, JSON and NumPy each report damage in several ways, and document none as complete.
    except Exception as error:
        raise InputError(f"{name} is a truncated or damaged model file: {error}") from error
    raise InputError(refusal)
