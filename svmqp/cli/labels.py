"""A file's labels as the task needs them: classes, a quantity, or an order within each query."""

from argparse import Namespace
from typing import Any

import numpy as np

from svmqp.cli.output import note
from svmqp.errors import InputError
from svmqp.files.table import Table
from svmqp.files.text import excerpt, loosely
from svmqp.numerics.arrays import Floats, Indices
from svmqp.numerics.limits import require_memory

ADVICE = "correct it, or choose the label column with --label"

_EXACT_INTEGERS = 2**53
# Classes are few, or are numbered with hardly a gap. The values of a quantity leave gaps.
_FEW_CLASSES, _MOST_SPREAD = 10, 1.25
_BYTES_A_PAIR = 400  # Through the problem, its rows and a solve.


def read_labels(table: Table, column: int, *, numeric: bool) -> Any:
    """A column as numbers or as text. A missing label is an error."""
    if (missing := table.missing(column)).any():
        table.refuse(column, missing, ADVICE)
    return table.numbers([column], ADVICE)[:, 0] if numeric else table.text(column)


def refuse_quantity(y: Floats, what: str, arguments: Namespace) -> None:
    """Refuse numbers that can hardly be classes, unless the user said that they are."""
    values, counts = np.unique(y, return_counts=True)
    has = f"{what} has {len(values):,} different values"
    if len(values) > 2 and (values % 1 != 0).any():
        raise InputError(
            f"{has} that are not all whole numbers, so it looks like a regression; "
            "use --task regression, or choose another column with --label"
        )
    if arguments.task is None and len(values) > _FEW_CLASSES and counts.min() == 1:
        message = (
            f"{has} from {values[0]:g} to {values[-1]:g}, some in one row only, so it looks like "
            "a regression; say which it is with --task regression or --task classification"
        )
        if np.ptp(values) > _MOST_SPREAD * len(values):
            raise InputError(message)
        note(f"warning: {message}")


def as_classes(y: Any, what: str) -> tuple[Any, Any]:
    """The labels, as integers if they are whole numbers, and the classes."""
    classes = np.unique(y)
    if len(classes) == 1:
        raise InputError(
            f"{what} has only one class ({classes[0]}); classification needs two, "
            "and --task one-class needs none"
        )
    if y.dtype.kind != "f":
        _refuse_respellings(classes, what)
    elif (classes % 1 == 0).all() and np.abs(classes).max() <= _EXACT_INTEGERS:
        return y.astype(np.int64), classes.astype(np.int64)
    return y, classes


def ranked_pairs(y: Floats, queries: Any) -> Indices:
    """Each pair of rows of one query whose labels differ, with the higher one first."""
    order, query_start, label_start = _ranks(y, queries)
    counts = label_start - query_start
    total = int(counts.sum())
    require_memory(_BYTES_A_PAIR * total, f"ranking {total:,} pairs of rows", "use smaller queries")
    within = np.arange(total) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.column_stack([order.repeat(counts), order[query_start.repeat(counts) + within]])


def pairs_in_order(scores: Floats, y: Floats, queries: Any) -> tuple[int, int]:
    """How many of the ``ranked_pairs`` have the higher score first, and how many there are."""
    order, query_start, label_start = _ranks(y, queries)
    ranked = scores[order]
    spans = zip(ranked.tolist(), query_start.tolist(), label_start.tolist(), strict=True)
    right = sum(np.count_nonzero(ranked[start:stop] < score) for score, start, stop in spans)
    return int(right), int((label_start - query_start).sum())


def _ranks(y: Floats, queries: Any) -> tuple[Indices, Indices, Indices]:
    """The rows by query and label, and where each one's query and label begin in that order."""
    query = np.zeros(len(y), np.int64) if queries is None else np.unique_inverse(queries)[1]
    keys = query * len(y) + np.unique_inverse(y)[1]
    order = np.argsort(keys, kind="stable")
    return order, query[order].searchsorted(query[order]), keys[order].searchsorted(keys[order])


def _refuse_respellings(classes: Any, what: str) -> None:
    spellings: dict[str, str] = {}
    for label in classes:
        # Single letters may well be classes in both cases.
        if len(label) > 1 and (other := spellings.setdefault(loosely(label), label)) != label:
            raise InputError(
                f"{what} has both {excerpt(other)} and {excerpt(label)}; spell them "
                "alike if they are one class, or further apart if they are two"
            )
