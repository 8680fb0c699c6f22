"""A chain of steps from the problem as it was written to the one that is solved."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from svmqp.numerics.arrays import Floats, Indices
from svmqp.rows.form import Point, RowForm
from svmqp.rows.units import Units


class Step(ABC):
    """An equivalent ``form``, with the maps between its points and those of ``source``.

    A step with nothing to do leaves ``form`` as it found it, and a chain then drops the step.

    Attributes:
        rows: The rows of ``source`` that the new rows stand for; None if they are the same.
        keeps_values: Whether the functions and weights add to those rows what they did before.
    """

    name: ClassVar[str]
    keeps_values: ClassVar[bool] = True

    def __init__(self, form: RowForm) -> None:
        self.source = self.form = form
        self.rows: Indices | None = None

    @abstractmethod
    def apply(self, point: Point) -> Point:
        """A point of ``source`` as one of ``form``."""

    @abstractmethod
    def undo(self, point: Point) -> Point:
        """A point of ``form`` as one of ``source``."""

    def units(self, units: Units) -> Units:
        """The units of ``source`` as those of ``form``."""
        return units if self.rows is None else units.take(self.rows)


@dataclass(frozen=True, eq=False)
class Presolved:
    """A problem before and after some steps, each with its units."""

    original: RowForm
    original_units: Units
    form: RowForm
    units: Units
    steps: tuple[Step, ...] = ()

    @classmethod
    def unchanged(cls, form: RowForm, units: Units) -> "Presolved":
        """The chain without any step."""
        return cls(form, units, form, units)

    def then(self, step: Step) -> "Presolved":
        """The chain with one more step, which was made from ``form``."""
        if step.form is self.form:
            return self
        steps = (*self.steps, step)
        return Presolved(
            self.original, self.original_units, step.form, step.units(self.units), steps
        )

    @property
    def keeps_values(self) -> bool:
        """Whether every step does."""
        return all(step.keeps_values for step in self.steps)

    def apply(self, point: Point) -> Point:
        """A point of the original problem as one of the last."""
        for step in self.steps:
            point = step.apply(point)
        return point

    def undo(self, point: Point) -> Point:
        """A point of the last problem as one of the original."""
        for step in reversed(self.steps):
            point = step.undo(point)
        return point

    def kept(self, values: Floats) -> Floats:
        """Of one value for each original row, those of the last problem's rows."""
        for step in self.steps:
            values = values if step.rows is None else values[step.rows]
        return values
