"""A model's QP, with blocks named after the model and the mathematics behind it."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from svmqp.formulations import formulate
from svmqp.formulations.qp import QP
from svmqp.modelling.leaves import Unknown
from svmqp.modelling.lowering import Lowered
from svmqp.modelling.objective import Loss
from svmqp.modelling.printing.notation import Statement
from svmqp.modelling.row_sets import RowSet
from svmqp.modelling.structure import Structure

_FORMULATIONS_OWN_BLOCKS = ("kernel features", "slack", "squared slack")


class DerivedQP(QP):
    """A ``QP`` that prints as the mathematics it stands for. A copy of it is a plain ``QP``."""

    _statement: Callable[[], Statement] | None = None

    @classmethod
    def of(
        cls,
        lowered: Lowered,
        structure: Structure,
        formulation: str,
        statement: Callable[[], Statement],
    ) -> "DerivedQP":
        """The named formulation of a model. ``statement`` is called only to print it."""
        unknowns = [_unknown_name(unknown, structure) for unknown in lowered.columns]
        qp = formulate(lowered.form, formulation).named_qp(
            _blocks(unknowns, lowered.columns.values()),
            _blocks(map(_rows_name, lowered.sets), lowered.rows),
        )
        return cls._trusted(**vars(qp), _statement=statement)

    def __str__(self) -> str:
        return repr(self) if self._statement is None else str(self._titled(self._statement()))

    def _repr_latex_(self) -> str | None:
        return None if self._statement is None else self._titled(self._statement())._repr_latex_()

    def _titled(self, statement: Statement) -> Statement:
        return Statement(repr(self).strip("<>"), statement.lines)

    def __reduce__(self) -> tuple[Any, ...]:
        # The model stays behind: it holds the data, and perhaps a kernel that cannot be pickled.
        fields = {name: value for name, value in vars(self).items() if name != "_statement"}
        return object.__new__, (QP,), fields


def _unknown_name(unknown: Unknown, structure: Structure) -> str:
    if unknown.function is None:
        return structure.names[unknown]
    prefix = f"{structure.names[unknown.function]}." if len(structure.functions) > 1 else ""
    return f"{prefix}{unknown.name}"


def _rows_name(rows: RowSet) -> str:
    if isinstance(rows.source, Loss):
        return rows.source.name
    return "linear term" if rows.source is None else "constraint"


def _blocks(names: Iterable[str], slices: Iterable[slice]) -> dict[str, slice]:
    """Slices by name, with a repeated name numbered from its second use."""
    blocks: dict[str, slice] = {}
    uses = Counter[str]()
    for stem, at in zip(names, slices, strict=True):
        name = stem
        while name in blocks or name in _FORMULATIONS_OWN_BLOCKS:
            uses[stem] += 1
            name = f"{stem} {uses[stem] + 1}"
        blocks[name] = at
    return blocks
