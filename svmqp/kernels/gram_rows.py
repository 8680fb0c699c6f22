"""What compiled code needs to read single rows of a Gram matrix."""

from typing import Any, NamedTuple

import numpy as np

from svmqp.numerics.arrays import Floats, Indices


class GramRows(NamedTuple):
    """The Gram matrix of some points, or ``K ⊗ I`` if functions with several outputs share it.

    Attributes:
        source: A row source for the block of the first points; None if all are stored.
        stored: The whole rows of the last points.
        places, outputs: Each index's point, and the function that it is a value of.
    """

    source: Any
    stored: Floats
    places: Indices
    outputs: Indices

    @classmethod
    def of(cls, stored: Floats, source: Any = None) -> "GramRows":
        """Those of one function, with an index for each point."""
        size = stored.shape[1]
        return cls(source, stored, np.arange(size), np.zeros(size, np.intp))
