"""The hardware and the libraries behind a run's figures."""

import ctypes
import os
import platform
import re
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

_PACKAGES = (
    "svmqp numpy scipy numba cvxpy osqp cvxopt clarabel piqp scikit-learn scikit-learn-intelex "
    "rehline"
)
_ONEDAL_CODE_PATHS = {0: "SSE2", 2: "SSE4.2", 4: "AVX2", 6: "AVX-512"}


def describe() -> str:
    """A Markdown list."""
    installed = {each.name.lower().replace("_", "-"): each for each in metadata.distributions()}
    versions = (
        f"{name} {installed[name].version if name in installed else 'not installed'}"
        for name in _PACKAGES.split()
    )
    blas = {
        f"{pool['internal_api']} {pool['version']} with its {pool.get('architecture')} kernel on "
        f"{pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    overrides = [
        f"`{name}={value}`"
        for name, value in os.environ.items()
        if re.match("(OPENBLAS|OMP|MKL|NUMBA)_|PYTHONDONTWRITEBYTECODE", name)
    ]
    lines = [
        f"{_processor()}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"{platform.system()} {platform.machine()}; load {os.getloadavg()[0]:.1f} at the start",
        f"Python {platform.python_version()}, {', '.join(versions)}",
        f"BLAS: {'; '.join(sorted(blas))}",
        f"Environment: {', '.join(overrides) or 'no thread or BLAS settings'}",
    ]
    if find_spec("sklearnex") and platform.system() == "Linux":
        lines.append(f"oneDAL chooses its {_onedal_code_path()} code on this processor")
    return "\n".join(f"- {line}" for line in lines)


def _processor() -> str:
    if platform.system() != "Linux":
        return platform.processor()
    text = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", text)
    return (name[1] if name else platform.processor()) + " with AVX-512" * ("avx512f" in text)


def _onedal_code_path() -> str:
    """Ask oneDAL's own dispatcher, which Python has no binding for."""
    import_module("onedal")
    core = next(m.path for m in psutil.Process().memory_maps() if "libonedal_core" in m.path)
    detect = getattr(ctypes.CDLL(core), "_Z22__daal_serv_cpu_detecti", None)
    return _ONEDAL_CODE_PATHS.get(detect(0) if detect else -1, "unknown")
