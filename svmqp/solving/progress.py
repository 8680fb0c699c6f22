"""What ``verbose=True`` shows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from svmqp.rows.form import Point, RowForm
from svmqp.solving.runner import Runner


def say(text: str) -> None:
    """Print one line of plain text."""
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(text)


@contextmanager
def live_progress(form: RowForm, runner: Runner) -> Iterator[None]:
    """State the problem's size, then keep one line of gap, support size and time up to date."""
    points = "".join(f", a kernel on {len(block.points):,} points" for block in form.kernels)
    say(f"{form.size:,} rows, {len(form.penalty):,} unknowns{points}; {runner.backend.name}")
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, redirect_stdout=False, redirect_stderr=False) as progress:
        line = progress.add_task("starting", total=None)

        def report(gap: float, point: Point) -> None:
            support = np.count_nonzero(point.alpha)
            progress.update(line, description=f"gap {gap:.1e}, support {support:,}")

        runner.report = report
        yield
