"""The backend in docs/backends.md, installed as a package and found through its entry point."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "backends.md"
USE = """
import sys, svmqp as sq
from svmqp.testing import check_backend
print("my_solver" in sys.modules, end=" ")
solution = sq.solve(sq.classification([[1], [3]], [-1, 1]), "admm", polish=False)
print(solution.backend, solution.status, round(solution.b, 4), bool(check_backend("admm")))
"""


def block(language, containing):
    blocks = re.findall(rf"```{language}\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    return next(text for text in blocks if containing in text)


def test_the_documented_plug_in_installs_and_solves(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "my_solver.py").write_text(block("python", "class Admm"), "utf-8")
    (source / "pyproject.toml").write_text(block("toml", "entry-points"), "utf-8")
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", site, *offline, source]
    subprocess.run(install, check=True)

    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", USE],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("False admm optimal -2.0 True\n", "")
