"""Size limits, checked before anything is allocated."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from svmqp.errors import TooLargeError

MAX_FEATURES = 100_000_000
"""The widest data accepted: one weight vector of this length takes 800 MB."""

COMPILE_FROM = 150
"""``solve`` loads no compiler up to this many samples, where it would save only a millisecond.

Set by ``python -m benchmarks regret``.
"""

_ALWAYS_FITS = 1 << 27  # Asking the system costs more than a small solve.
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class _CgroupVersion(NamedTuple):
    """Where one version of Linux control groups keeps a group's memory figures."""

    controller: str
    limit: str
    usage: str
    page_cache: tuple[str, str]


_CGROUP_VERSIONS = (
    _CgroupVersion("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    _CgroupVersion(
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)


def available_memory() -> int:
    """The bytes that this process can still take, within its cgroups and address limit."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit != psutil.RLIM_INFINITY:
            room.append(address_limit - used.vms)
        room.extend(_room_in_cgroups(used.rss))
    return max(0, int(min(room)))


def _room_in_cgroups(resident: int) -> Iterator[int]:
    """What is left under each limit. Slurm sets it on the job, above the process's own group."""
    for version, folder in _enclosing_cgroups():
        if (limit := _read(folder / version.limit)).isdecimal():
            counters = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
            # Usage counts every process of the group, and cached files that the kernel can drop.
            cached = sum(int(counters.get(name, 0)) for name in version.page_cache)
            usage = _read(folder / version.usage)
            yield int(limit) - (int(usage) - cached if usage else resident)


def _enclosing_cgroups() -> Iterator[tuple[_CgroupVersion, Path]]:
    """This process's groups and their ancestors. A container may show only the topmost."""
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for version in _CGROUP_VERSIONS:
            if version.controller in controllers.split(","):
                for each in (group, *group.parents):
                    yield version, _CGROUP_ROOT / version.controller / each


def _read(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""


def fits_in_memory(size: float) -> bool:
    """Whether ``size`` more bytes do."""
    return size <= _ALWAYS_FITS or size <= available_memory()


def require_memory(size: float, what: str, advice: str = "") -> None:
    """Raise ``TooLargeError`` unless ``size`` more bytes fit in memory."""
    if not fits_in_memory(size):
        room = available_memory()
        raise TooLargeError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and {room / 1e9:,.1f} GB is free"
            + (f"; {advice}" if advice else "")
        )


def require_width(features: int, name: str) -> None:
    """Raise ``TooLargeError`` for data with more than ``MAX_FEATURES`` features."""
    if features > MAX_FEATURES:
        raise TooLargeError(f"{name} has {features:,} features; the limit is {MAX_FEATURES:,}")
    require_memory(40 * features, f"a model of the {features:,} features of {name}")
