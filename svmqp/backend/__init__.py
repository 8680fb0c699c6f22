"""Everything that the author of a backend imports. Compiled code has ``svmqp.backend.compiled``."""

from svmqp.errors import BackendError, InputError
from svmqp.formulations.dual import Dual
from svmqp.formulations.one_sided import OneSided
from svmqp.formulations.program import (
    LEAST_OBJECTIVE,
    Formulation,
    GeneralProgram,
    Iterate,
    Program,
)
from svmqp.formulations.qp import QP
from svmqp.formulations.stack import DualStack, StackLimits
from svmqp.numerics.arrays import (
    Floats,
    Indices,
    dense,
    dot,
    flat_columns,
    flat_rows,
    row_squares,
    times,
)
from svmqp.numerics.limits import require_memory
from svmqp.numerics.threads import thread_count
from svmqp.numerics.validation import as_choice
from svmqp.proof.multipliers import make_feasible
from svmqp.rows.design import NARROW, Design, FlatDesign
from svmqp.rows.form import Point, RowForm
from svmqp.rows.outputs import OutputColumns
from svmqp.rows.saddle import dense_saddle_solver
from svmqp.rows.smoothing import Line, clipped, line_search
from svmqp.solving.backend import Answer, Backend, Capabilities, Limits, Settings, Stop
from svmqp.solving.costs import interior_point_seconds
from svmqp.solving.shape import Shape

__all__ = [
    "LEAST_OBJECTIVE",
    "NARROW",
    "QP",
    "Answer",
    "Backend",
    "BackendError",
    "Capabilities",
    "Design",
    "Dual",
    "DualStack",
    "FlatDesign",
    "Floats",
    "Formulation",
    "GeneralProgram",
    "Indices",
    "InputError",
    "Iterate",
    "Limits",
    "Line",
    "OneSided",
    "OutputColumns",
    "Point",
    "Program",
    "RowForm",
    "Settings",
    "Shape",
    "StackLimits",
    "Stop",
    "as_choice",
    "clipped",
    "dense",
    "dense_saddle_solver",
    "dot",
    "flat_columns",
    "flat_rows",
    "interior_point_seconds",
    "line_search",
    "make_feasible",
    "require_memory",
    "row_squares",
    "thread_count",
    "times",
]
