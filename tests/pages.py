"""Runs the Python blocks of the README and of the pages in docs/."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_PYTHON_BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1``` *$", re.MULTILINE | re.DOTALL)


def python_sources(page):
    """The text of each block."""
    return [block[2] for block in _PYTHON_BLOCK.finditer(page.read_text(encoding="utf-8"))]


def python_blocks(page):
    """Each block, compiled so that a traceback points at its line of the page."""
    text = page.read_text(encoding="utf-8")
    for block in _PYTHON_BLOCK.finditer(text):
        lines_above = "\n" * text.count("\n", 0, block.start(2))
        yield compile(lines_above + textwrap.dedent(block[2]), str(page), "exec")


def run_page(page):
    """Run a page's blocks in order, and return the names that they define."""
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(block, namespace)
    return namespace
