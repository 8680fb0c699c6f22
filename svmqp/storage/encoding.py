"""A table with text and missing cells as a matrix of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.errors import InputError
from svmqp.files.text import MISSING, NUMBER, excerpt, loosely
from svmqp.numerics.arrays import Floats, Indices, Matrix, dense, join


@dataclass(frozen=True, eq=False)
class Encoding:
    """The features are the numeric columns in their order, then an indicator for each category.

    Attributes:
        names: The columns' names, if they have any.
        medians: What fills a missing cell, for each numeric column.
        categories: The values of each text column, by its position. ``""`` is a missing value.
        is_needed: Whether the training table had any text or missing cell.
    """

    names: tuple[str, ...] | None
    medians: Floats
    categories: Mapping[int, tuple[str, ...]]
    is_needed: bool

    @classmethod
    def of(
        cls, names: tuple[str, ...] | None, numbers: Floats, texts: Mapping[int, Any]
    ) -> "Encoding":
        """The encoding of a table's numeric columns, with NaN for missing, and its text columns."""
        from sklearn.impute import SimpleImputer

        medians = np.zeros(0)
        if numbers.size:
            medians = SimpleImputer(strategy="median", copy=False).fit(numbers).statistics_
        categories = {at: tuple(sorted(set(cells))) for at, cells in sorted(texts.items())}
        return cls(names, medians, categories, bool(texts) or bool(np.isnan(numbers).any()))

    @property
    def width(self) -> int:
        """The number of columns in the table."""
        return len(self.medians) + len(self.categories)

    @property
    def features(self) -> int:
        """The number of columns in the matrix."""
        return len(self.medians) + sum(map(len, self.categories.values()))

    @property
    def numeric(self) -> list[int]:
        """The positions of the numeric columns."""
        return [at for at in range(self.width) if at not in self.categories]

    def codes(self, column: int, cells: Any) -> Indices:
        """The category of each cell, or −1. One spelt otherwise than in training is recognised."""
        import pandas as pd

        known = self.categories[column]
        exact = {category: code for code, category in enumerate(known)}
        similar = {category_key(category): code for code, category in enumerate(known)}
        rows, distinct = pd.factorize(cells)
        found = [exact.get(cell, similar.get(category_key(cell), -1)) for cell in distinct]
        return np.array(found, dtype=np.intp).take(np.asarray(rows))

    def apply(self, numbers: Floats, texts: Mapping[int, Any]) -> Matrix:
        """The features of a table. A category that training never saw sets no indicator."""
        filled = np.where(np.isnan(numbers), self.medians, numbers)
        if not self.categories:
            return filled
        from sklearn.preprocessing import OneHotEncoder

        codes = np.column_stack([self.codes(at, texts[at]) for at in self.categories])
        known = [np.arange(len(each)) for each in self.categories.values()]
        encoder = OneHotEncoder(categories=known, handle_unknown="ignore")
        return join([filled, sp.csr_array(encoder.fit_transform(codes))], axis=1)

    def apply_to_table(self, X: Any) -> Matrix:
        """The features of a DataFrame, an array or a list of rows."""
        columns = self._columns_of(X)
        numbers = np.empty((len(columns[0]), len(self.medians)))
        for place, at in enumerate(self.numeric):
            numbers[:, place] = self._as_numbers(columns[at], at)
        return self.apply(numbers, {at: _as_text(columns[at]) for at in self.categories})

    def _columns_of(self, X: Any) -> Sequence[Any]:
        import pandas as pd

        if not isinstance(X, pd.DataFrame):
            rows = dense(X) if sp.issparse(X) else np.asarray(X, dtype=object)
            if rows.ndim != 2:
                raise InputError(f"X must have one row a sample, but has shape {rows.shape}")
            X = pd.DataFrame(rows, columns=getattr(X, "columns", None))
        if not len(X):
            raise InputError("X has no rows")
        if self.names is not None and all(isinstance(name, str) for name in X.columns):
            if missing := [name for name in self.names if list(X.columns).count(name) != 1]:
                raise InputError(f"X needs exactly one of each of the model's columns {missing}")
            return [X[name] for name in self.names]
        if X.shape[1] != self.width:
            raise InputError(f"X has {X.shape[1]} columns, but the model takes {self.width}")
        return [X.iloc[:, at] for at in range(self.width)]

    def _as_numbers(self, cells: Any, column: int) -> Any:
        if cells.dtype.kind not in "biuf":
            cells = cells.astype(object).mask(_as_text(cells) == "", np.nan)
        try:
            return cells.to_numpy(dtype=np.float64, na_value=np.nan)
        except (ValueError, TypeError) as error:
            name = excerpt(self.names[column]) if self.names else column
            raise InputError(f"column {name} of X must hold numbers: {error}") from None


def category_key(cell: str) -> str:
    """What the spellings of one category share, as ``Red`` and ``red`` or ``1`` and ``1.0`` do."""
    is_short_number = len(cell) < 16 and NUMBER.fullmatch(cell)  # A float keeps 15 digits.
    return repr(float(cell)) if is_short_number else loosely(cell)


def _as_text(cells: Any) -> Any:
    text = cells.astype("string").fillna("").str.strip()
    return text.mask(text.str.lower().isin(MISSING), "").to_numpy(dtype=object)
