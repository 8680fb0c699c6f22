import traceback

import matplotlib
import matplotlib.pyplot as plt
import pytest

from tests.pages import PAGES, python_blocks, run_page


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(python_blocks(page))], ids=lambda page: page.name
)
def test_the_python_blocks_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    try:
        run_page(page)
    finally:
        plt.close("all")


def test_blocks_share_names_and_other_languages_are_left_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\na = 1\n```\n```text\nnot Python\n```\n- item\n  ```python\n  b = a + 1\n  ```\n"
    )
    assert run_page(page)["b"] == 2


def test_a_failure_points_at_its_line_of_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n\n```python\na = 1\nassert a == 2\n```\n")
    with pytest.raises(AssertionError) as failure:
        run_page(page)
    place = traceback.extract_tb(failure.tb)[-1]
    assert (place.filename, place.lineno) == (str(page), 5)
