"""QPs in MPS format with a quadratic section, also called QPS, through HiGHS."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import scipy.sparse as sp

from svmqp.numerics.limits import require_memory

_SMALLEST = 1e-12
"""HiGHS drops matrix entries up to this size, and cannot be set to keep them."""
_NEGLIGIBLE = 1e-9
_DROPPED = re.compile(r"(Hessian)? matrix contains \d+ \|values?\| in \[\S+, (\S+)\]")
_HARMLESS = re.compile(r"fixed format|interprets|inconsistent bounds", re.IGNORECASE)
_IN_BLOCK = re.compile(r"(.*)\[\d+\]")


def write_mps(file: Path, fields: Mapping[str, Any]) -> None:
    """Write the QP. Entry ``i`` of a block is named ``block[i]``."""
    import highspy

    P, A, lower, upper = (fields[name] for name in ("P", "A", "l", "u"))
    _require_expressible(P, A, lower, upper)
    # HiGHS would skip an empty column, and so move its variable. Readers drop a free row.
    if (empty := (np.diff(A.indptr) == 0) & (fields["q"] == 0)).any():
        A = sp.vstack([A, sp.csc_array(empty[None], dtype=float)], format="csc")
        lower, upper = np.append(lower, -np.inf), np.append(upper, np.inf)
    model = highspy.HighsModel()
    lp, hessian = model.lp_, model.hessian_
    lp.model_name_, lp.offset_ = fields["formulation"], fields["offset"]
    lp.num_row_, lp.num_col_ = lp.a_matrix_.num_row_, lp.a_matrix_.num_col_ = A.shape
    lp.col_cost_, lp.col_lower_, lp.col_upper_ = fields["q"], fields["lb"], fields["ub"]
    lp.row_lower_, lp.row_upper_ = lower, upper
    lp.row_names_ = _entry_names(fields["row_blocks"], A.shape[0], "r")
    lp.col_names_ = _entry_names(fields["variable_blocks"], A.shape[1], "x")
    hessian.dim_ = P.shape[0] if P.nnz else 0
    for target, matrix in ((lp.a_matrix_, A), (hessian, sp.tril(P, format="csc"))):
        target.start_, target.index_, target.value_ = matrix.indptr, matrix.indices, matrix.data
    highs, complaints = _quiet_highs()
    written = file.with_name(f"{file.stem}-draft.mps")  # HiGHS goes by the suffix.
    failed = highspy.HighsStatus.kError
    if highs.passModel(model) == failed or highs.writeModel(str(written)) == failed:
        raise ValueError(complaints[-1])
    with written.open("rb") as stream:  # HiGHS does not notice a full disk.
        stream.seek(max(stream.seek(0, os.SEEK_END) - 16, 0))
        if b"ENDATA" not in stream.read():
            raise OSError("the file was cut short")
    written.replace(file)


def _require_expressible(P: Any, A: Any, lower: Any, upper: Any) -> None:
    if (lower > upper).any():
        raise ValueError("MPS cannot state a row whose l is above its u; use .npz or .mat")
    roots = np.sqrt(np.abs(P.diagonal()))
    for name, matrix in (("P", P), ("A", A)):
        if not (np.abs(matrix.data) <= _SMALLEST).any():
            continue
        sizes = abs(matrix).tocoo()
        rows, columns, lost = sizes.row, sizes.col, sizes.data * (sizes.data <= _SMALLEST)
        if name == "P":
            beside = roots[rows] * roots[columns]
        else:
            in_columns, in_rows = (sizes.max(axis).toarray().ravel() for axis in (0, 1))
            beside = in_rows[rows] * (in_columns[columns] > _SMALLEST)
        if (lost > _NEGLIGIBLE * beside).any():
            raise ValueError(
                f"HiGHS would drop the entries of {name} below {_SMALLEST:g}, which matter here; "
                "rescale the data, or use .npz or .mat"
            )


def read_mps(file: Path) -> dict[str, Any]:
    """The fields of a file in free or fixed format. A maximisation comes back negated."""
    import highspy

    require_memory(8 * file.stat().st_size, "the file")
    highs, complaints = _quiet_highs()
    with tempfile.TemporaryDirectory() as folder:
        # Anything but ASCII can only be in a name or a comment.
        text = file.read_text("utf-8-sig", errors="replace")
        (copy := Path(folder, "qp.mps")).write_text(text, "ascii", errors="backslashreplace")
        if highs.readModel(str(copy)) == highspy.HighsStatus.kError:
            raise ValueError(next(iter(complaints), "HiGHS cannot read it"))
    model = highs.getModel()
    lp, size = model.lp_, model.lp_.num_col_
    if any(kind != highspy.HighsVarType.kContinuous for kind in lp.integrality_):
        raise ValueError("it has integer variables")
    A = _matrix(lp.a_matrix_, lp.num_row_, size)
    lower = (
        _matrix(model.hessian_, size, size) if model.hessian_.dim_ else sp.csc_array((size,) * 2)
    )
    for complaint in complaints:  # HiGHS skips what it does not understand, and reads on.
        if dropped := _DROPPED.search(complaint):
            kept = np.abs((lower if dropped[1] else A).data).max(initial=0.0)
            if float(dropped[2]) > _NEGLIGIBLE * kept:
                raise ValueError(f"its entries below {_SMALLEST:g} matter, and HiGHS drops them")
        elif not _HARMLESS.search(complaint):
            raise ValueError(complaint.removesuffix(": ignored"))
    sign = -1.0 if lp.sense_ == highspy.ObjSense.kMaximize else 1.0
    return {
        "P": sign * (lower + sp.tril(lower, -1).T),
        "q": sign * np.array(lp.col_cost_),
        "offset": sign * lp.offset_,
        "A": A,
        "l": lp.row_lower_,
        "u": lp.row_upper_,
        "lb": lp.col_lower_,
        "ub": lp.col_upper_,
        "variable_blocks": _blocks(lp.col_names_),
        "row_blocks": _blocks(lp.row_names_),
    }


def _quiet_highs() -> tuple[Any, list[str]]:
    """HiGHS set to keep all that it can, and the list that its warnings and errors go to."""
    import highspy

    highs, complaints = highspy.Highs(), []

    def listen(event: Any) -> None:
        level, _, message = event.message.partition(":")
        if level in ("WARNING", "ERROR"):
            complaints.append(" ".join(message.split()))

    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", _SMALLEST)
    highs.setOptionValue("large_matrix_value", np.inf)
    highs.setOptionValue("infinite_cost", np.inf)
    highs.cbLogging.subscribe(listen)
    return highs, complaints


def _matrix(stored: Any, height: int, width: int) -> Any:
    return sp.csc_array((stored.value_, stored.index_, stored.start_), (height, width), float)


def _entry_names(blocks: Mapping[str, slice], count: int, stem: str) -> list[str]:
    names = [f"{stem}{at}" for at in range(count)]
    for name, block in blocks.items():
        prefix = quote(name, safe="")  # Spaces would end the name.
        names[block] = [f"{prefix}[{at}]" for at in range(block.stop - block.start)]
    return names


def _blocks(names: Sequence[str]) -> dict[str, slice] | None:
    """The blocks that entries' names spell, or None if they are not named in that way."""
    blocks: dict[str, slice] = {}
    stop = 0
    for stem, run in groupby(names, lambda name: (match := _IN_BLOCK.fullmatch(name)) and match[1]):
        start, stop = stop, stop + len(list(run))
        if stem is not None and blocks.setdefault(unquote(stem), slice(start, stop)).start < start:
            return None
    return blocks or None
