"""Programs that follow the manual of svmqp 0.1.0 keep working."""

import zipfile
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

from tests.pages import ROOT, python_sources, run_page

ARCHIVE = Path(__file__).parent / "files" / "released" / "0.1.0-manual.zip"

with zipfile.ZipFile(ARCHIVE) as manual:
    PAGES = [name for name in manual.namelist() if name.endswith(".md")]


@pytest.mark.parametrize("name", PAGES)
def test_the_python_blocks_of_a_released_page_run(name, tmp_path, monkeypatch):
    with zipfile.ZipFile(ARCHIVE) as archive:
        page = Path(archive.extract(name, tmp_path))
    today = python_sources(ROOT / name) if (ROOT / name).exists() else []
    if all(source in today for source in python_sources(page)):
        pytest.skip("today's page has the same blocks, and test_docs runs them")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    try:
        run_page(page)
    finally:
        plt.close("all")
