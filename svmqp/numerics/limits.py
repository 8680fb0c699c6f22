"""Size limits, checked before anything is allocated."""

import sys
from pathlib import Path

from svmqp.errors import TooLargeError

MAX_FEATURES = 100_000_000
"""The widest data accepted: one weight vector of this length takes 800 MB."""

COMPILE_FROM = 600
"""A problem with at most this many rows never loads the compiler."""

_ALWAYS_FITS = 1 << 27
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> int:
    """The bytes that this process can still take, within its container and address limit."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            room.append(address_limit - used.vms)
        if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()) != "max":
            room.append(int(limit) - used.rss)
    return int(min(room))


def require_memory(size: float, what: str, advice: str = "") -> None:
    """Raise ``TooLargeError`` unless ``size`` more bytes fit in memory."""
    if size > _ALWAYS_FITS and size > (room := available_memory()):
        raise TooLargeError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and {room / 1e9:,.1f} GB is free"
            + (f"; {advice}" if advice else "")
        )


def require_width(features: int, name: str) -> None:
    """Raise ``TooLargeError`` for data with more than ``MAX_FEATURES`` features."""
    if features > MAX_FEATURES:
        raise TooLargeError(f"{name} has {features:,} features; the limit is {MAX_FEATURES:,}")
    require_memory(40 * features, f"a model of the {features:,} features of {name}")
