"""A tall linear problem whose rows can be visited only a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from svmqp.numerics.arrays import Floats, Indices
from svmqp.rows.form import RowForm
from svmqp.rows.units import Units
from svmqp.solving.strategies.summary import stacked

Result = TypeVar("Result")
NO_BLOCK = -1


class Rows(NamedTuple):
    """Rows that were copied out of their blocks, each with its block and its place there."""

    form: RowForm
    block: Indices
    place: Indices

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """All the rows, in order."""
        forms, blocks, places = zip(*parts, strict=True)
        return cls(stacked(forms), np.concatenate(blocks), np.concatenate(places))

    def take(self, rows: Indices) -> "Rows":
        """Some of the rows."""
        return Rows(self.form.take(rows), self.block[rows], self.place[rows])

    def by_block(self, values: Any, blocks: int) -> list[Any]:
        """One value a row, divided among the blocks."""
        order = self.block.argsort(kind="stable")
        return np.split(values[order], self.block[order].searchsorted(np.arange(blocks)))[1:]


class Sample(NamedTuple):
    """Rows that were drawn at random, and how many rows each one stands for."""

    form: RowForm
    counts: Floats

    def weighted(self) -> RowForm:
        """The rows, each with the weight of all that it stands for."""
        form, counts = self
        return form.changed(
            lower=counts * form.lower, upper=counts * form.upper, curvature=form.curvature / counts
        )


@dataclass(eq=False)
class Blocks(ABC):
    """What is known of the problem without a visit to its blocks.

    Attributes:
        are_in_memory: Whether a pass is cheap, and may bring back a value for every row.
        count: The number of blocks.
        pinned: The rows that are never screened, such as side constraints, with the other terms.
        units: Those of the whole problem, with the entries of the pinned rows.
        most_rows: How many rows there is room to copy in one pass.
    """

    are_in_memory: ClassVar[bool] = False
    count: int
    pinned: Rows
    sample: Sample
    units: Units
    most_rows: int

    def estimate(self) -> RowForm:
        """The problem with the sample in place of the blocks."""
        weighted = self.sample.weighted()
        return stacked([self.pinned.form, weighted]) if self.pinned.form.size else weighted

    @abstractmethod
    def visit(
        self,
        task: Callable[[RowForm, int, Any], Result],
        arguments: Sequence[Any],
        merge: Callable[[Sequence[Result]], Result],
    ) -> Result:
        """One pass: ``task(rows, number, arguments[number])`` on each block with rows, merged."""
