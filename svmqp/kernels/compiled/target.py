"""The processor that code is compiled for: this one, unless Numba's variables name another."""

import os

from llvmlite import binding


def _features() -> str:
    if (given := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        return given
    return "" if CPU.lower() == "generic" else str(binding.get_host_cpu_features().flatten())


CPU: str = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
FEATURES = _features()
VECTOR_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
"""The size of one vector register."""
REGISTERS = 32 if VECTOR_BYTES == 64 or binding.get_process_triple().startswith("a") else 16
"""The number of vector registers: AVX-512 and ARM have twice as many as older x86."""
