"""Which rows each working set gets, and when the sets must grow."""

from typing import NamedTuple

import numpy as np

from svmqp.numerics.arrays import Indices, Mask
from svmqp.rows.form import RowForm
from svmqp.solving.selection import Pressures

LARGEST_WORKING_SET = 5000
"""The most rows in a kernel sub-problem, whose dense matrix then takes 200 MB."""


class WorkingSet(NamedTuple):
    """Positions among the active rows. A thorough set has every free row, so is solved fully."""

    rows: Indices
    is_thorough: bool


class Schedule:
    """Starts from a backend's preferred size, and doubles it whenever the gap stops halving."""

    def __init__(self, form: RowForm, preferred: int) -> None:
        self._is_tall, self._size = form.is_tall, form.size
        # Then a round costs its whole block, however few of the rows it moves.
        self._copies_blocks = any(block.matrix.holds_values for block in form.kernels)
        if form.is_tall:
            preferred = max(min(preferred, 256), 3 * len(form.penalty))
        self.new_rows = min(preferred, max(form.size // 3, 2))
        self._largest = min(form.size, LARGEST_WORKING_SET * (16 if form.is_tall else 1))
        self._chosen = np.zeros(form.size, dtype=bool)
        self._milestone, self._idle_rounds, self._failures = np.inf, 0, 0

    @property
    def given_up(self) -> bool:
        """Whether the largest working sets have stopped helping too."""
        return self._failures > 2

    @property
    def _patience(self) -> int:
        # Every support vector must have had its turn before the gap can be expected to fall.
        return 2 if self._is_tall else 6 + 4 * self._size // self.new_rows

    def choose(self, pressures: Pressures, active: Indices, is_easy: bool) -> WorkingSet:
        """The next working set among the ``active`` rows. Only easy problems get thorough ones."""
        room = min((8 if self._is_tall else 3) * self.new_rows, self._largest - self.new_rows)
        chosen = self._with_every_free_row(pressures, room) if is_easy else None
        is_thorough = chosen is not None
        if chosen is None:
            chosen = self._most_pressed(pressures, active, room)
        if self.new_rows >= len(active) or not chosen.any():
            chosen, is_thorough = np.ones(len(active), dtype=bool), is_easy
        self._chosen[:] = False
        self._chosen[active[chosen]] = True
        return WorkingSet(chosen.nonzero()[0], is_thorough)

    def _most_pressed(self, pressures: Pressures, active: Indices, room: int) -> Mask:
        kept = pressures.free
        if self._is_tall or self._idle_rounds > self._patience // 2:
            kept = kept | self._chosen[active]  # Keeping old rows rules out cycles.
        if np.count_nonzero(kept) > room:
            kept = pressures.strongest(room, kept)
        return kept | pressures.strongest(self.new_rows, ~kept, varied=not self._is_tall)

    def _with_every_free_row(self, pressures: Pressures, room: int) -> Mask | None:
        """One large set, if small ones would go over the same free rows again and again."""
        free, most = pressures.free, min(self._largest, 11 * self.new_rows)
        count = int(np.count_nonzero(free))
        if len(free) <= most and count > max(len(free) / 4, 1.5 * self.new_rows):
            return np.ones(len(free), dtype=bool)
        if not (self._copies_blocks and room < count <= most - self.new_rows):
            return None
        return free | pressures.strongest(min(count // 3 + self.new_rows, most - count), ~free)

    def note(self, error: float, moved: bool) -> None:
        """Take account of a round."""
        self._idle_rounds += 1 if moved else self._patience // 2 + 1
        if error < 0.5 * self._milestone:
            self.restart(error)
        elif self._idle_rounds > self._patience:
            self.grow()

    def restart(self, error: float) -> None:
        """Measure progress from here."""
        self._milestone, self._idle_rounds = error, 0

    def grow(self) -> None:
        """Double the working sets, or count a failure if they cannot grow."""
        most = self._largest if self._largest == self._size else self._largest // 2
        self._failures += self.new_rows >= most
        self.new_rows, self._idle_rounds = min(2 * self.new_rows, most), 0
