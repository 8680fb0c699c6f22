"""What ``verbose=True`` shows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from svmqp.numerics.arrays import Floats
from svmqp.rows.form import RowForm
from svmqp.solving.history import Display, Record


def say(text: str) -> None:
    """Print one line of plain text."""
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(text)


@contextmanager
def live_progress(form: RowForm, backend: str) -> Iterator[Display]:
    """State the problem's size, then keep one line of gap, support size and time up to date."""
    points = "".join(f", a kernel on {len(block.points):,} points" for block in form.kernels)
    say(f"{form.size:,} rows, {len(form.penalty):,} unknowns{points}; {backend}")
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, redirect_stdout=False, redirect_stderr=False) as progress:
        line = progress.add_task("starting", total=None)

        def display(record: Record, alpha: Floats) -> None:
            support = np.count_nonzero(alpha)
            progress.update(line, description=f"gap {record.gap:.1e}, support {support:,}")

        yield display
