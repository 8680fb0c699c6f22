"""``solve_batch``: choose how the members are solved, and spread them over the cores."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from svmqp.batch import costs
from svmqp.batch.duals import DualFamily, dual_family
from svmqp.batch.members import Batch, Fits, Member, Subset
from svmqp.batch.separate import SeparateSolver
from svmqp.batch.stacks import allows_stacks
from svmqp.batch.together import JointSolver
from svmqp.kernels.definitions import Kernel, Precomputed
from svmqp.numerics.threads import one_blas_thread, run_in_slices, thread_count
from svmqp.solving.options import Options

Collect = Callable[[int, Subset, Fits], None]
Progress = Callable[[int, int], None]


def solve_batch(
    batch: Batch, options: Options, collect: Collect, progress: Progress | None = None
) -> None:
    """Solve every member, and hand each subset's number, the subset and its fits to ``collect``.

    ``collect`` and ``progress(done, total)`` are called in any order, but never at the same time.
    ``time_limit`` counts for the whole batch, and ``max_iter`` for each member.
    """
    run = _Run(batch, options, collect, progress)
    stacks, others = plan_batch(batch, options)
    if stacks:
        _store_gram(batch, stacks)
        has_room = thread_count() * stacks[0].route.bytes <= costs.STACKS_BYTES
        _each(run.solve_stack, stacks, in_threads=has_room and suits_threads(batch.kernel))
    if others:
        _each(run.solve_separately, others, in_threads=run.may_use_threads)


def suits_threads(kernel: Kernel) -> bool:
    """Whether a kernel's values come from our own code. A user's may not be safe in threads."""
    return kernel.trusted or isinstance(kernel, Precomputed)


class Stack(NamedTuple):
    """Some subsets, and the route that suits the largest of them."""

    subsets: list[int]
    families: list[DualFamily]
    route: costs.Route


def plan_batch(batch: Batch, options: Options) -> tuple[list[Stack], list[int]]:
    """The stacks, largest subsets first, and the subsets that get ordinary solves."""
    families = _dual_families(batch) if allows_stacks(options) else []
    if not families:
        return [], list(range(len(batch.sizes)))
    order = np.argsort(-batch.sizes, kind="stable").tolist()
    sides = [costs.padded(size) for size in batch.sizes[order].tolist()]
    route_for = cache(partial(costs.stack_route, batch, families[0], options))
    stacks, others, start = [], [], 0
    while start < len(order):
        stop = start + 1
        if (route := route_for(sides[start])) is None:
            others.append(order[start])
        else:
            end = min(start + costs.STACK_BYTES // route.bytes, len(order))
            while stop < end and sides[stop] > costs.LEAST_FILLED * sides[start]:
                stop += 1
            stacks.append(Stack(order[start:stop], families, route))
        start = stop
    return stacks, others


def _store_gram(batch: Batch, stacks: Sequence[Stack]) -> None:
    """Compute the values of all the points at once, if several subsets would gain by it."""
    subsets = [at for stack in stacks if not stack.route.as_features for at in stack.subsets]
    sides = batch.sizes[subsets].tolist()
    if batch.gram is None and len(sides) > 1 and costs.whole_matrix_pays(batch, sides):
        batch.gram = batch.matrix.block(np.arange(len(batch.points)))


def _dual_families(batch: Batch) -> list[DualFamily]:
    """The dual of each family; none unless they all have duals of one layout."""
    duals = [dual for family in batch.families if (dual := dual_family(family)) is not None]
    layouts = {(type(dual), dual.loss, dual.intercept) for dual in duals}
    return duals if len(duals) == len(batch.families) and len(layouts) == 1 else []


def _each(task: Callable[..., None], items: Sequence[object], *, in_threads: bool) -> None:
    if in_threads and len(items) > 1:
        run_in_slices(lambda at, _: task(items[at]), len(items), 1)
    else:
        for item in items:
            task(item)


@dataclass(eq=False)
class _Run:
    """What the threads of one batch share."""

    batch: Batch
    options: Options
    collect: Collect
    progress: Progress | None
    began: float = field(default_factory=time.perf_counter)
    lock: threading.Lock = field(default_factory=threading.Lock)
    done: int = 0

    @property
    def may_use_threads(self) -> bool:
        options, batch = self.options, self.batch
        is_watched = options.verbose or options.callback
        is_safe = options.backend.capabilities.threads and suits_threads(batch.kernel)
        return is_safe and not is_watched and costs.threads_pay(batch)

    def solve_stack(self, stack: Stack) -> None:
        numbers, families, route = stack
        subsets = [self.batch.subset(number) for number in numbers]
        solver = JointSolver(
            self.batch, families, subsets, self.options, as_features=route.as_features
        )
        with one_blas_thread if costs.has_small_products(self.batch, route) else nullcontext():
            results = solver.solve(route.limits)
        for number, subset, (fits, unproved) in zip(numbers, subsets, results, strict=True):
            self._count(fits.intercepts.size - len(unproved))
            self._finish(number, subset, fits, unproved)

    def solve_separately(self, number: int) -> None:
        subset = self.batch.subset(number)
        fits = Fits.empty(self.batch, subset)
        self._finish(number, subset, fits, list(np.ndindex(fits.intercepts.shape)))

    def _finish(self, number: int, subset: Subset, fits: Fits, members: Sequence[Member]) -> None:
        """Give some members ordinary solves, and hand the subset over."""
        if members:
            deadline = self.began + (self.options.time_limit or math.inf)
            solver = SeparateSolver(self.batch, subset, self.options, deadline)
            paths: dict[int, list[Member]] = {}
            for member in members:
                paths.setdefault(member[0], []).append(member)

            def follow(path: list[Member]) -> None:
                for member in path:
                    solver.solve(member, fits)
                    self._count(1)

            if self.batch.from_first:
                follow(paths.pop(0, []))
            _each(follow, list(paths.values()), in_threads=self.may_use_threads)
        with self.lock:
            self.collect(number, subset, fits)

    def _count(self, members: int) -> None:
        if self.progress is None:
            return
        total = len(self.batch.sizes) * self.batch.variants * len(self.batch.families)
        with self.lock:
            for _ in range(members):
                self.done += 1
                self.progress(self.done, total)
