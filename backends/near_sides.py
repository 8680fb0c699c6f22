"""One-sided rows for solvers that a faraway side would throw off."""

from typing import Any

import numpy as np

from svmqp.backend import Floats, Iterate, OneSided, Program

_FAR = 100.0


class NearSides:
    """``Gx ≤ h`` and ``Ex = b``, with each row whose ``h`` is huge divided down.

    Interior point methods start midway to such a side, as to a large C that no multiplier nears.
    Clarabel then takes the first steps back for proof that the QP is unbounded. A QP that is not
    scaled is left as it is, since its sides show only its units.
    """

    def __init__(self, program: Program) -> None:
        self._sides = sides = OneSided(program)
        self._shrink = _FAR / np.maximum(sides.h if program.is_scaled else 0 * sides.h, _FAR)
        G, E = sides.matrices()
        G.data *= self._shrink[G.indices]
        self.G: Any = G
        self.E: Any = E
        self.h, self.b = sides.h * self._shrink, sides.b

    def iterate(self, x: Floats, z: Floats, y: Floats) -> Iterate:
        """The program's point for multipliers ``z`` of ``G`` and ``y`` of ``E``."""
        return self._sides.iterate(x, z * self._shrink, y)
