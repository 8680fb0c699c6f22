"""Check a MAT file's framing, because SciPy's reader trusts it and can crash the process."""

import struct
import zlib
from collections.abc import Iterator

from svmqp.numerics.limits import require_memory

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_COMPLEX = 0x800
_PARTS = {4: 4, 5: 6} | dict.fromkeys(range(6, 16), 4)
"""How many elements make an array of each class: text, sparse, and the numeric ones."""


def sound_arrays(content: bytes) -> dict[str, bool]:
    """Each variable in a file of version 5 to 7, and whether it is a well-formed plain array."""
    order = "<" if content[126:_HEADER_BYTES] == b"IM" else ">"
    found: dict[str, bool] = {}
    for kind, body in _elements(memoryview(content)[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            kind, body = next(_elements(_inflated(body, order), order))
        parts = list(_elements(body, order))
        if kind != _MATRIX or len(parts) < 3 or len(parts[0][1]) != 8:
            raise ValueError("it is damaged")
        (flags,) = struct.unpack_from(f"{order}I", parts[0][1])
        name = bytes(parts[2][1]).decode("latin-1")
        found[name] = (
            name not in found
            and not flags & _COMPLEX
            and len(parts) == _PARTS.get(flags & 0xFF)
            and all(part_kind in _PLAIN_TYPES for part_kind, _ in parts)
        )
    return found


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(data):
        if at + 8 > len(data):
            raise ValueError("it is truncated or damaged")
        kind, size = struct.unpack_from(f"{order}II", data, at)
        start, padding = at + 8, 0 if kind == _COMPRESSED else -size % 8
        if kind >> 16:  # Up to four bytes share the tag's eight.
            kind, size, start, padding = kind & 0xFFFF, kind >> 16, at + 4, 4 - (kind >> 16)
        if start + size > len(data) or padding < 0:
            raise ValueError("it is truncated or damaged")
        yield kind, data[start : start + size]
        at = start + size + padding


def _inflated(body: memoryview, order: str) -> memoryview:
    """One element, whose checksum is right and whose size is what its tag claims."""
    _, size = struct.unpack(f"{order}II", zlib.decompressobj().decompress(body, 8))
    require_memory(4 * min(size, 1100 * len(body)), "an array in the file")
    stream = zlib.decompressobj()
    element = stream.decompress(body, size + 16)
    if not stream.eof:
        raise ValueError("it is truncated or damaged")
    return memoryview(element)
