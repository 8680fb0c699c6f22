"""``solve_batch``: choose how the members are solved, and spread them over the cores."""

import math
import threading
import time
from collections.abc import Callable

import numpy as np

from svmqp.batch.members import Batch, Fits, Subset
from svmqp.batch.separate import SeparateSolver
from svmqp.numerics.limits import COMPILE_FROM
from svmqp.numerics.threads import run_in_slices
from svmqp.solving.options import Options
from svmqp.solving.registry import DEFAULT_BACKEND

Collect = Callable[[int, Subset, Fits], None]
Progress = Callable[[int, int], None]

_LARGEST_THREADED_SUBSET = 4000


def solve_batch(
    batch: Batch, options: Options, collect: Collect, progress: Progress | None = None
) -> None:
    """Solve every member, and hand each subset's number, the subset and its fits to ``collect``.

    ``collect`` and ``progress(done, total)`` are called in any order, but never at the same time.
    ``time_limit`` counts for the whole batch, and ``max_iter`` for each member.
    """
    deadline = time.perf_counter() + (options.time_limit or math.inf)
    members = list(np.ndindex(batch.variants, len(batch.families)))
    done, lock = iter(range(1, len(members) * len(batch.sizes) + 1)), threading.Lock()

    def solve_subset(number: int, _: int) -> None:
        subset = batch.subset(number)
        fits, solver = Fits.empty(batch, subset), SeparateSolver(batch, subset, options, deadline)
        for member in members:
            solver.solve([member], fits)
            if progress is not None:
                with lock:
                    progress(next(done), len(members) * len(batch.sizes))
        with lock:
            collect(number, subset, fits)

    if _suits_threads(batch, options):
        run_in_slices(solve_subset, len(batch.sizes), 1)
    else:
        for number in range(len(batch.sizes)):
            solve_subset(number, number + 1)


def _suits_threads(batch: Batch, options: Options) -> bool:
    """Whether most subsets run in compiled code, yet all are too small to fill the cores alone."""
    return bool(
        batch.kernel.trusted
        and not batch.kernel.is_linear
        and options.backend.name == DEFAULT_BACKEND
        and not options.verbose
        and np.median(batch.sizes) > COMPILE_FROM
        and batch.sizes.max() <= _LARGEST_THREADED_SUBSET
    )
