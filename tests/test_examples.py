import re
import runpy
from pathlib import Path

import pytest

import svmqp as sq

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "published", "also"),
    [
        ("hard_margin", [0.05433283, 0.2347433, -0.2314331, 1.172659, 7, 39], "QP: 3 variables"),
        ("soft_margin", [7.777411, 1.034134, 0.520269, -0.153124], "15.555 at [0.15312 1.03413"),
    ],
)
def test_an_example_gives_its_published_values(
    name, published, also, tmp_path, monkeypatch, capsys
):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    pyplot.close("all")
    output = capsys.readouterr().out
    rows = re.findall(r"optimal, (.*)", output)
    assert len(rows) == 2 * len(sq.available_backends())
    for row in rows:
        assert list(map(float, re.findall(r"-?[\d.]+", row))) == pytest.approx(published, abs=2e-6)
    assert also in output
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_comparison_gives_a_papers_table_and_figures(tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    monkeypatch.setattr("sys.argv", ["compare_backends.py", str(tmp_path)])
    result = runpy.run_path(str(EXAMPLES / "compare_backends.py"), run_name="__main__")["result"]
    pyplot.close("all")
    assert all(row.success for row in result.rows)
    assert result.traces().groupby(["backend", "formulation"]).ngroups == 3 * 3
    assert "osqp dual, tol 1e-06" in (tmp_path / "comparison-table.tex").read_text()
    for name in ("profile", "convergence"):
        assert (tmp_path / f"comparison-{name}.png").read_bytes().startswith(b"\x89PNG")
