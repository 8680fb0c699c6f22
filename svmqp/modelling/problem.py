"""A model: an objective, constraints, and what its solution predicts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from svmqp.errors import InputError
from svmqp.formulations import FORMULATIONS
from svmqp.formulations.qp import QP
from svmqp.modelling.derived_qp import DerivedQP
from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.fitted import Output
from svmqp.modelling.lowering import Lowered
from svmqp.modelling.objective import Objective
from svmqp.modelling.printing.notation import Statement
from svmqp.modelling.printing.printer import Printer
from svmqp.modelling.structure import Structure
from svmqp.modelling.unknowns import Function
from svmqp.numerics.arrays import Floats
from svmqp.numerics.validation import as_choice, as_number


@dataclass(frozen=True, eq=False)
class Task:
    """What a ready-made problem adds to its mathematics.

    Attributes:
        function: The function that predicts, which ``output`` and ``classes`` say how to read.
        margin: The ν-classifier's ρ, by which its answer is divided.
        origin: The point that the data was moved from, for a linear SVDD.
        fixed, per_C: The objective is ``fixed + C * per_C``; None if the family has no C.
        least_C: The smallest C that has a solution.
        if_infeasible: What it means when the family's own constraints cannot hold.
    """

    function: Function
    output: Output
    classes: Any = None
    margin: Expression | None = None
    origin: Floats | None = None
    fixed: Objective | None = None
    per_C: Objective | None = None
    least_C: float = 0.0
    if_infeasible: str | None = None

    def objective(self, C: float) -> Objective:
        """The family's objective for a value of C."""
        if self.fixed is None or self.per_C is None:
            raise InputError("this problem has no C; it is governed by nu")
        C = as_number(C, "C", "(0, inf]" if self.per_C.linear is None else "(0, inf)")
        if self.least_C * (1 - 1e-12) > C:
            raise InputError(
                f"C is {C:g}, but SVDD needs C of at least {self.least_C:g} (one over the number "
                "of samples, or over their total weight); below that every sample is an outlier"
            )
        return self.fixed + C * self.per_C


class Problem:
    """Minimise a convex objective subject to affine constraints. Immutable.

    >>> import svmqp as sq
    >>> f = sq.Function()
    >>> problem = sq.Problem(0.5 * sq.squared_norm(f) + sq.hinge([-1, 1] * f([[1], [3]])))
    >>> problem.subject_to(f.w <= 0.25)
    Problem: 3 rows, 1 function
      minimise    ½ ‖w‖²
                  + Σ max(0, 1 − (−1, 1) ∘ f(X))   (hinge, 2 rows)
      subject to  w ≤ 0.25   (1 row)
      where       f(x) = wᵀx + b   (linear, 1 feature)
                  X   (2 × 1 data)
    """

    objective: Objective
    constraints: tuple[Constraint, ...]
    task: Task | None
    structure: Structure

    def __init__(
        self,
        objective: Objective | Expression | float,
        subject_to: Constraint | Iterable[Constraint] = (),
        *,
        task: Task | None = None,
    ) -> None:
        objective, constraints = Objective.of(objective), _as_constraints(subject_to)
        structure = Structure(objective, constraints)
        if not all(function.kernel.trusted for function in structure.functions):
            structure.samples  # noqa: B018  # A user's kernel is checked where it is written.
        vars(self).update(
            objective=objective, constraints=constraints, task=task, structure=structure
        )

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("a Problem is immutable; subject_to and with_C give new ones")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        return repr(self._primal())

    def _repr_latex_(self) -> str:
        return self._primal()._repr_latex_()

    def __getstate__(self) -> dict[str, Any]:
        return {"objective": self.objective, "subject_to": self.constraints, "task": self.task}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Problem.__init__(self, **state)

    @property
    def functions(self) -> tuple[Function, ...]:
        """The problem's functions, in order of first use."""
        return tuple(space.handle for space in self.structure.functions)

    @property
    def f(self) -> Function:
        """The problem's one function."""
        if self.task is not None:
            return self.task.function
        if len(self.functions) != 1:
            raise InputError(f"the problem has {len(self.functions)} functions; use .functions")
        return self.functions[0]

    def subject_to(self, *constraints: Constraint | Iterable[Constraint]) -> "Problem":
        """A new problem with more constraints, which predicts as this one does."""
        added = [each for group in constraints for each in _as_constraints(group)]
        return Problem(self.objective, [*self.constraints, *added], task=self.task)

    def with_C(self, C: float) -> "Problem":
        """A new problem with another C: for a hand-written one, the factor of its only loss."""
        if self.task is not None:
            objective = self.task.objective(C)
        elif len(self.objective.losses) == 1:
            losses = ((as_number(C, "C", "(0, inf]"), self.objective.losses[0][1]),)
            objective = replace(self.objective, losses=losses)
        else:
            raise InputError(
                f"C is the factor of a problem's one loss, and this one has "
                f"{len(self.objective.losses)}; give path a function from C to a problem"
            )
        problem = object.__new__(Problem)
        vars(problem).update(vars(self), objective=objective)
        return problem

    def lower(self, *, simplify: bool = True) -> Lowered:
        """The problem in the row form."""
        return Lowered(self.objective, self.constraints, self.structure, simplify=simplify)

    def to_qp(self, formulation: str = "dual") -> QP:
        """The ``"dual"``, ``"primal"`` or ``"slack"`` QP, in the units of the data.

        The last two names give the same QP, whose ``formulation`` says whether it has slacks.
        """
        as_choice(formulation, "formulation", FORMULATIONS)
        statement = self.dual if formulation == "dual" else self._primal
        return DerivedQP.of(self.lower(simplify=False), self.structure, formulation, statement)

    def dual(self) -> Statement:
        """The derived dual, to print or display. Unlike ``to_qp("dual")``, it forms no matrix."""
        return self._printer().dual()

    def _primal(self) -> Statement:
        return self._printer().primal()

    def _printer(self) -> Printer:
        classes = None if self.task is None else self.task.classes
        return Printer(self.objective, self.constraints, self.structure, classes)


def _as_constraints(given: Any) -> tuple[Constraint, ...]:
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, Expression | str)
    constraints = tuple(given) if several else (given,)
    for each in constraints:
        if not isinstance(each, Constraint):
            raise InputError(
                f"subject_to takes comparisons of expressions, such as f(X) >= 0, not {each!r}"
            )
    return constraints
