"""The steps that every problem takes, before it is measured and a plan is made."""

from svmqp.presolve.chain import Presolved
from svmqp.presolve.columns import DropEmptyColumns
from svmqp.presolve.intercepts import CentreTargets, SeparateIntercepts
from svmqp.rows.form import RowForm
from svmqp.rows.units import Units


def presolve(form: RowForm) -> Presolved:
    """The problem without empty columns, with separate intercepts and centred targets."""
    narrow = DropEmptyColumns(form)
    separate = SeparateIntercepts(narrow.form)
    centred = CentreTargets(separate.form)
    units = Units.of(centred.form, centred.shift, by_costs=centred.is_priced)
    steps = tuple(step for step in (narrow, separate, centred) if step.form is not step.source)
    return Presolved(form, narrow.source_units(units), centred.form, units, steps)
