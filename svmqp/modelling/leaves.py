"""What expressions are affine in. Leaves compare by identity."""

from dataclasses import dataclass
from typing import Any

from svmqp.errors import InputError
from svmqp.kernels.definitions import Kernel
from svmqp.numerics.arrays import Floats, Matrix, is_dense, sample
from svmqp.numerics.lazy import refuse_lazy
from svmqp.numerics.points import centred
from svmqp.numerics.validation import as_matrix


@dataclass(eq=False)
class Unknown:
    """An array of unknown numbers: a variable, an intercept or a linear function's weights.

    Attributes:
        size: The number of entries; None for the weights of a function with no data yet.
        columns: The length of a row, if it is a matrix.
    """

    size: int | None
    name: str | None = None
    function: "FunctionSpace | None" = None
    is_scalar: bool = False
    columns: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """As in NumPy."""
        size = self.size or 0
        if self.columns is not None:
            return size // self.columns, self.columns
        return () if self.is_scalar else (size,)


class FunctionSpace:
    """The unknowns that make up one function. ``handle`` is the ``Function`` that users hold.

    With ``outputs``, its values and weights have a column for each, and its intercept an entry.
    """

    outputs: int | None = None

    def __init__(
        self, kernel: Kernel, intercept: str, name: str | None, handle: Any, outputs: int | None
    ) -> None:
        self.kernel, self.intercept, self.name, self.handle = kernel, intercept, name, handle
        self.is_linear, self.outputs = kernel.is_linear, outputs
        self.columns: tuple[Any, ...] | None = None
        self.weights = Unknown(None, "w", self, columns=outputs)
        self.bias = Unknown(self.output_count, "b", self, is_scalar=outputs is None)

    @property
    def output_count(self) -> int:
        """The number of values at each point."""
        return self.outputs or 1

    @property
    def features(self) -> int:
        """The number of columns in its data; 0 until it has met any."""
        return self.weights.shape[0]

    def accepted(self, points: "Points") -> "Points":
        """Data in the function's order of columns. The first data that it meets sets those."""
        if self.weights.size is None:
            self.weights.size = points.matrix.shape[1] * self.output_count
        points = points.aligned(self.features, self.columns)
        self.columns = self.columns or points.columns
        self.kernel = self.kernel.for_data(points.matrix, self.columns)
        return points


@dataclass(frozen=True, eq=False)
class Points:
    """A private copy of some data, with its column names if it had any."""

    matrix: Matrix
    columns: tuple[Any, ...] | None

    @classmethod
    def of(cls, data: Any, name: str = "X", *, copy: bool = True) -> "Points":
        """Check an array, a sparse matrix or a DataFrame."""
        if isinstance(data, Points):
            return data
        refuse_lazy(data, name)
        columns = tuple(data.columns) if hasattr(data, "columns") else None
        named = columns is not None and all(isinstance(column, str) for column in columns)
        try:
            return cls(as_matrix(data, name, copy=copy), columns if named else None)
        except InputError as error:
            if not hasattr(data, "select_dtypes"):
                raise
            others = data.select_dtypes(exclude=["number", "bool"]).columns.tolist()
            raise InputError(
                f"{error}; columns {others} are not numeric" if others else error
            ) from None

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def seen_from(self, origin: Floats | None) -> "Points":
        """The data measured from another origin."""
        return Points(centred(self.matrix, origin), self.columns)

    def aligned(self, width: int, columns: tuple[Any, ...] | None) -> "Points":
        """The data with its columns as a function expects them: by name where both have names."""
        if columns is not None and self.columns is not None and self.columns != columns:
            if sorted(self.columns) != sorted(columns) or len(set(columns)) < len(columns):
                missing = [name for name in columns if name not in self.columns]
                extra = [name for name in self.columns if name not in columns]
                raise InputError(
                    f"X does not have the columns of the training data: it lacks {missing} "
                    f"and adds {extra}"
                )
            position = {name: at for at, name in enumerate(self.columns)}
            return Points.of(self.matrix[:, [position[name] for name in columns]])
        if self.matrix.shape[1] != width:
            raise InputError(
                f"X has {self.matrix.shape[1]} columns, but the function takes {width} "
                "(features, or training rows for a precomputed kernel)"
            )
        return self


@dataclass(frozen=True, eq=False)
class Values:
    """A function's values at some points, intercept included."""

    function: FunctionSpace
    points: Points

    @property
    def size(self) -> int:
        """The number of entries."""
        return len(self.points) * self.function.output_count

    @property
    def shape(self) -> tuple[int, ...]:
        """A row for each point, and a column for each output if the function has several."""
        outputs = self.function.outputs
        return (len(self.points),) if outputs is None else (len(self.points), outputs)


Leaf = Unknown | Values


class ArrayKey:
    """An array or a sparse matrix as a dictionary key, equal to those with the same entries."""

    def __init__(self, array: Matrix) -> None:
        self._array = array
        entries = array.reshape(-1) if is_dense(array) else array.data
        self._summary = array.shape, is_dense(array), sample(entries, 32).tobytes()

    def __hash__(self) -> int:
        return hash(self._summary)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ArrayKey) or self._summary != other._summary:
            return False
        if self._array is other._array:
            return True
        differences = self._array != other._array
        return not (differences.any() if is_dense(differences) else differences.nnz)
