"""The few numbers about a problem from which the cost of solving it can be estimated."""

from dataclasses import dataclass, replace

from svmqp.rows.form import RowForm


@dataclass(frozen=True)
class Shape:
    """The size and structure of a row form.

    Attributes:
        rows: Its multipliers.
        weights: Its penalised unknowns.
        equalities: Its unpenalised unknowns, each an equality of the dual.
        shared: How many of those have rows in common with another.
        row_entries: The entries that a row of the design stores, on average.
        kernel_cost: The multiplications for one entry of the kernels' Hessian; 0 without any.
        may_compile: Whether the data is large enough to be worth loading compiled code.
    """

    rows: int
    weights: int
    equalities: int
    shared: int
    row_entries: float
    kernel_cost: float
    may_compile: bool

    @classmethod
    def of(cls, form: RowForm) -> "Shape":
        """Read it off a problem."""
        matrices = [block.matrix for block in form.kernels]
        return cls(
            form.size,
            form.penalised,
            form.equalities,
            len(form.groups.shared),
            form.design.stored / max(form.size, 1),
            sum(matrix.cost for matrix in matrices),
            any(matrix.is_large for matrix in matrices) if matrices else form.design.is_large,
        )

    @property
    def unknowns(self) -> int:
        """The columns of the design."""
        return self.weights + self.equalities

    @property
    def entries(self) -> float:
        """The entries that the design stores."""
        return self.rows * self.row_entries

    def with_rows(self, rows: int) -> "Shape":
        """The shape of a sub-problem."""
        return replace(self, rows=min(rows, self.rows))
