"""The hardware and libraries behind a comparison's figures."""

import platform
import re
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from svmqp.solving.backend import Backend

_LIBRARIES = ("svmqp", "numpy", "scipy", "numba")
_CPU_INFO = Path("/proc/cpuinfo")


@cache
def processor() -> str:
    """The processor's name."""
    text = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    return name[1] if name else platform.processor() or platform.machine()


@cache
def machine() -> str:
    """This host, in one line."""
    return f"{platform.node()}: {processor()}, {psutil.cpu_count()} cores"


def environment(backends: Mapping[str, Backend]) -> dict[str, Any]:
    """The versions of Python, the libraries and each backend's solver, and this machine."""
    return {
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _LIBRARIES},
        "backends": {label: backend.version() for label, backend in backends.items()},
        "system": platform.platform(),
        "processor": processor(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
    }
