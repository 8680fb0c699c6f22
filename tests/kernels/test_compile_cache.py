import os
import subprocess
import sys

import pytest

HELPER = """
from svmqp.kernels.compiled.lanes import inlined

@inlined
def value():
    return {}
"""
LOOP = """
from svmqp.kernels.compiled.lanes import WIDTH, compiled
from loops.helper import value

@compiled
def loop():
    return value() + WIDTH
"""
MAIN = """
from loops.loop import WIDTH, loop
print(loop() - WIDTH, sum(loop.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_cached_code_follows_what_it_inlines_and_compiling_is_announced(tmp_path):
    (package := tmp_path / "loops").mkdir()
    (package / "loop.py").write_text(LOOP)

    def run(value, **environment):
        (package / "helper.py").write_text(HELPER.format(value))
        screen, terminal = os.openpty()
        done = subprocess.run(
            [sys.executable, "-B", "-c", MAIN],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | environment,
            stdout=subprocess.PIPE,
            stderr=terminal,
            text=True,
            timeout=100,
        )
        os.write(terminal, b".")
        shown = os.read(screen, 10_000).decode()
        os.close(screen), os.close(terminal)
        return *done.stdout.split(), "compiling" in shown

    assert run(1) == ("1", "0", True)
    assert run(1) == ("1", "1", False)
    assert run(2) == ("2", "0", True)
    assert run(2, NUMBA_CPU_NAME="generic") == ("2", "0", True)
