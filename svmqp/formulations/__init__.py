"""The dual, primal and slack QPs of a row form, each beside the way back from its solution."""

from svmqp.formulations.dual import Dual
from svmqp.formulations.primal import Primal
from svmqp.formulations.program import Formulation
from svmqp.rows.form import RowForm

FORMULATIONS = ("dual", "primal", "slack")


def formulate(form: RowForm, name: str) -> Formulation:
    """The named formulation. Primal and slack are one derivation, named after what it needs."""
    return Dual(form) if name == "dual" else Primal(form)
