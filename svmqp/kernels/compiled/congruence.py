"""Rows of ``Σ A K Aᵀ + diag(d)`` for sparse ``A``, each computed when it is asked for.

Row i is ``A (K aᵢ)``: a few rows of a Gram matrix added up, and then one sparse product. So neither
``K`` nor the result need be formed, whatever the rows of a model combine.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmqp.kernels.compiled.assembler import Array, Code, Routine, aligned, table_of
from svmqp.kernels.compiled.target import VECTOR_BYTES
from svmqp.kernels.compiled.values import Int
from svmqp.kernels.gram_rows import GramRows
from svmqp.numerics.arrays import Floats, Matrix, plain_array

_LANES = VECTOR_BYTES // 8


class _Head(NamedTuple):
    """The start of the table that the routine reads. A ``_Term`` follows for each ``A K Aᵀ``."""

    size: Any
    terms: Any
    curvature: Any
    diagonal: Any


class _Term(NamedTuple):
    """``A`` in compressed rows, ``K`` as in ``GramRows``, and room to work in.

    Attributes:
        places: Each entry's point, or −1 if it is that of the entry before.
        offsets: Where each entry's output begins in ``sums``.
        line, sums: For one row of ``K``; and for ``K aᵢ``, which is zero between calls.
    """

    entries: Any
    columns: Any
    starts: Any
    places: Any
    offsets: Any
    source: Any
    stored: Any
    computed: Any
    points: Any
    line: Any
    sums: Any


def congruence_source(
    terms: Sequence[tuple[Matrix, GramRows]], curvature: Floats, diagonal: Floats
) -> NDArray[np.int64]:
    """A row source for CSR matrices ``A`` and their ``K``. Each row corrects ``diagonal``."""
    fields = [*_Head(len(diagonal), len(terms), plain_array(curvature, float), diagonal)]
    for rows, gram in terms:
        points = gram.stored.shape[1]
        places, offsets = gram.places[rows.indices], points * gram.outputs[rows.indices]
        is_new = np.append(np.diff(places, prepend=-1) != 0, True)
        is_new[rows.indptr] = True
        fields += _Term(
            plain_array(rows.data, float),
            plain_array(places + offsets, np.int32),
            plain_array(rows.indptr, np.int32),
            plain_array(np.where(is_new[:-1], places, -1), np.intp),
            plain_array(offsets, np.intp),
            gram.source,
            plain_array(gram.stored, float),
            points - len(gram.stored),
            points,
            aligned(points, float),
            aligned(points + offsets.max(initial=0), float, zeroed=True),
        )
    return table_of([_routine().address, None, *fields])


def congruence(rows: Matrix, gram: GramRows) -> Floats:
    """The whole of ``A K Aᵀ``."""
    size = rows.shape[0]
    source, out = congruence_source([(rows, gram)], *np.zeros((2, size))), np.empty((size, size))
    _routine()(source[2:], 0, size, out, None)
    return out


@cache
def _routine() -> Routine:
    def write(code: Code, table: Int, top: Int, bottom: Int, out: Int, _: Int) -> None:
        fields, skipped = Array(table, np.int64), len(_Head._fields)
        head = _Head(*(fields[at] for at in range(skipped)))
        for i in code.range(top, bottom):
            row = Array(out, float) + (i - top) * head.size
            _clear(code, row, head.size)
            row.store(i, Array(head.curvature, float).load(i, 1))
            for number in code.range(0, head.terms):
                own = fields + (number * len(_Term._fields) + skipped)
                _add_term(code, _Term(*(own[at] for at in range(len(_Term._fields)))), i, head, row)
            Array(head.diagonal, float).store(i, row.load(i, 1))

    return Routine(write, 5)


def _add_term(code: Code, term: _Term, i: Int, head: _Head, row: Array) -> None:
    entries, sums = Array(term.entries, float), Array(term.sums, float)
    starts, places = Array(term.starts, np.int32), Array(term.places, np.intp)
    offsets, first, last = Array(term.offsets, np.intp), starts[i], starts[i + 1]
    for k in code.range(first, last):
        with code.when(places[k] > -1):
            _gram_row(code, term, places[k])
        total, line = sums + offsets[k], Array(term.line, float)
        for j, lanes in code.vectors(term.points, _LANES):
            total.store(j, total.load(j, lanes) + line.load(j, lanes) * entries.repeat(k, lanes))
    with code.when(first < last):
        for j in code.range(0, head.size):
            product = code.sum(float, 1)
            for k in code.range(starts[j], starts[j + 1]):
                product.add(entries.load(k, 1) * sums.load(Array(term.columns, np.int32)[k], 1))
            row.store(j, row.load(j, 1) + product.value)
    for k in code.range(first, last):
        _clear(code, sums + offsets[k], term.points)


def _gram_row(code: Code, term: _Term, point: Int) -> None:
    """Put one point's row of ``K`` in ``line``."""
    line, stored = Array(term.line, float), Array(term.stored, float)
    with code.when(point < term.computed):
        source = Array(term.source, np.int64)
        code.call(source[0], term.source + 16, point, point + 1, term.line, source[1])
        for j in code.range(term.computed, term.points):
            line.store(j, stored.load((j - term.computed) * term.points + point, 1))
    with code.when(point > term.computed - 1):
        own = stored + (point - term.computed) * term.points
        for j, lanes in code.vectors(term.points, _LANES):
            line.store(j, own.load(j, lanes))


def _clear(code: Code, values: Array, count: Int) -> None:
    for j, lanes in code.vectors(count, _LANES):
        values.store(j, code.sum(float, lanes).value)
