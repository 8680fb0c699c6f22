"""What ``verbose=True`` shows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from svmqp.numerics.arrays import Floats
from svmqp.solving.history import Display, Record


def say(text: str) -> None:
    """Print one line of plain text."""
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(text)


@contextmanager
def live_progress(size: str, backend: str) -> Iterator[Display]:
    """State the problem's size, then keep one line of gap, support size and time up to date."""
    say(f"{size}; {backend}")
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, redirect_stdout=False, redirect_stderr=False) as progress:
        line = progress.add_task("starting", total=None)

        def display(record: Record, alpha: Floats) -> None:
            extent = f"support {np.count_nonzero(alpha):,}"
            extent = f"{record.passes} passes" if record.passes else extent
            progress.update(line, description=f"gap {record.gap:.1e}, {extent}")

        yield display
