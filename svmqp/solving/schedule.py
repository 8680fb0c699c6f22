"""Which rows each working set gets, and when the sets must grow."""

import numpy as np

from svmqp.numerics.arrays import Indices, Mask
from svmqp.rows.form import RowForm
from svmqp.solving.selection import Pressures

LARGEST_WORKING_SET = 5000
"""The most rows in a kernel sub-problem, whose dense matrix then takes 200 MB."""


class Schedule:
    """Starts from a backend's preferred size, and doubles it whenever the gap stops halving."""

    def __init__(self, form: RowForm, preferred: int) -> None:
        self._is_tall, self._size = form.is_tall, form.size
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

    def choose(self, pressures: Pressures, active: Indices) -> Indices:
        """The next working set, as positions among the ``active`` rows."""
        kept = pressures.free
        if self._is_tall or self._idle_rounds > self._patience // 2:
            kept = kept | self._chosen[active]  # Keeping old rows rules out cycles.
        room = min((8 if self._is_tall else 3) * self.new_rows, self._largest - self.new_rows)
        if np.count_nonzero(kept) > room:
            kept = pressures.strongest(room, kept)
        rows = (
            kept | pressures.strongest(self.new_rows, ~kept, varied=not self._is_tall)
        ).nonzero()[0]
        if self.new_rows >= len(active) or not len(rows) or self._is_best_whole(pressures.free):
            rows = np.arange(len(active))
        self._chosen[:] = False
        self._chosen[active[rows]] = True
        return rows

    def _is_best_whole(self, free: Mask) -> bool:
        """Whether so many rows are free that rounds would go over the same ones again and again."""
        fits = not self._is_tall and len(free) <= min(self._largest, 11 * self.new_rows)
        return fits and np.count_nonzero(free) > max(len(free) / 4, 1.5 * self.new_rows)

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
