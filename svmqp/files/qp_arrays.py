"""QPs as named arrays, in MATLAB's ``.mat`` and NumPy's ``.npz`` files. Nothing is pickled."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.files.qp_mat_check import sound_arrays
from svmqp.numerics.limits import require_memory

_VECTORS = ("q", "l", "u", "lb", "ub")
_SPARSE_PARTS = ("data", "indices", "indptr")
_BLOCKS = ("variable_blocks", "row_blocks")
_OTHER_CONVENTIONS = ("G", "h", "b", "Aeq", "beq", "Aineq", "bineq")


def write_mat(file: Path, fields: Mapping[str, Any]) -> None:
    """The layout of the Maros–Mészáros files, whose last rows are the bounds, plus lb and ub.

    A reader that knows only ``l ≤ Ax ≤ u`` therefore gets the whole problem too.
    """
    from scipy.io import savemat
    from scipy.io.matlab import MatWriteError

    size = len(fields["q"])
    arrays = {name: fields[name] for name in ("lb", "ub")} | {
        "A": sp.vstack([fields["A"], sp.identity(size)], format="csc"),
        "l": np.concatenate([fields["l"], fields["lb"]]),
        "u": np.concatenate([fields["u"], fields["ub"]]),
        "r": float(fields["offset"]),
        "n": float(size),
        "m": float(size + len(fields["l"])),
        "names": _names_as_text(fields),
        # Last, so that a file that is cut short lacks them.
        "P": fields["P"],
        "q": fields["q"],
    }
    with file.open("wb") as stream:
        try:  # Only compressed entries have a checksum.
            savemat(stream, arrays, do_compression=True, oned_as="column")
        except MatWriteError:
            raise ValueError("a .mat file holds no matrix over 4 GB; use .npz") from None


def read_mat(file: Path) -> dict[str, Any]:
    """The fields in a file of MATLAB's versions 5 to 7."""
    from scipy.io.matlab import loadmat, matfile_version

    require_memory(4 * file.stat().st_size, "the file")
    content = file.read_bytes()
    if (version := matfile_version(io.BytesIO(content))[0]) == 2:
        raise ValueError("it has MATLAB's version 7.3; save it again with -v7")
    if version != 1:
        raise ValueError("it is not a MAT file of versions 5 to 7")
    known = {"P", "A", "r", "offset", "names", *_VECTORS, *_OTHER_CONVENTIONS}
    sound = {name: is_sound for name, is_sound in sound_arrays(content).items() if name in known}
    if unsound := [name for name in sound if not sound[name]]:
        raise ValueError(f"{unsound[0]} is damaged, or is not a real array")
    arrays = loadmat(io.BytesIO(content), variable_names=list(sound), spmatrix=False)
    fields = _fields(arrays)
    if {"A", "l", "u", "lb", "ub"} <= fields.keys():
        _drop_repeated_bounds(fields)
    return fields


def _drop_repeated_bounds(fields: dict[str, Any]) -> None:
    size, pairs = len(fields["q"]), (("l", "lb"), ("u", "ub"))
    if all(np.array_equal(fields[side][-size:], fields[bound]) for side, bound in pairs):
        rows = sp.csr_array(fields["A"])
        if rows[-size:].shape == (size, size) and not (rows[-size:] != sp.eye_array(size)).nnz:
            fields.update(A=rows[:-size], l=fields["l"][:-size], u=fields["u"][:-size])


def write_npz(file: Path, fields: Mapping[str, Any]) -> None:
    """The vectors by name, and each matrix as its three CSC arrays, as in ``P_data``."""
    arrays = {name: fields[name] for name in (*_VECTORS, "offset")}
    for name in "PA":
        arrays |= {f"{name}_{part}": getattr(fields[name], part) for part in _SPARSE_PARTS}
        arrays[f"{name}_shape"] = np.array(fields[name].shape)
    arrays["names"] = _names_as_text(fields)
    with file.open("wb") as stream:
        np.savez(stream, **arrays)


def read_npz(file: Path) -> dict[str, Any]:
    """The fields in a file that ``write_npz`` wrote, or that holds ``P`` and ``A`` as arrays."""
    with zipfile.ZipFile(file) as archive:
        require_memory(3 * sum(member.file_size for member in archive.infolist()), "the file")
        if (damaged := archive.testzip()) is not None:
            raise ValueError(f"{damaged} is damaged")
    with np.load(file, allow_pickle=False) as stored:
        arrays = dict(stored)
    if "P_shape" in arrays or "A_shape" in arrays:
        # The list of members has no checksum, and a lost bound would go unnoticed.
        _require(arrays, *_VECTORS, "offset", "names", "P_shape", "A_shape")
        for name in "PA":
            parts = tuple(arrays[f"{name}_{part}"] for part in _SPARSE_PARTS)
            arrays[name] = sp.csc_array(parts, shape=tuple(arrays[f"{name}_shape"]))
    return _fields(arrays)


def _require(arrays: Mapping[str, Any], *names: str) -> None:
    if missing := [name for name in names if name not in arrays]:
        raise ValueError(f"it has no array named {' or '.join(missing)}")


def _fields(arrays: Mapping[str, Any]) -> dict[str, Any]:
    _require(arrays, "P", "q")
    if other := [name for name in _OTHER_CONVENTIONS if name in arrays]:
        raise ValueError(f"it has {other[0]}, but constraints must be given as l ≤ Ax ≤ u")
    # MATLAB's [] stands for something that is absent.
    given = {name for name in ("A", *_VECTORS[1:]) if 0 not in np.shape(arrays.get(name, ()))}
    fields = {name: arrays[name] for name in {"P", "q"} | given}
    for name, value in fields.items():
        if sp.issparse(value):  # SciPy's routines trust the indices.
            value.check_format(full_check=True)
            if (np.diff(value.indptr) < 0).any():
                raise ValueError(f"{name} is damaged")
        if name in _VECTORS:
            fields[name] = _vector(value, name)
    sides = {len(fields[name]) for name in ("l", "u") if name in given}
    if sides != ({fields["A"].shape[0]} if "A" in given else set()):
        raise ValueError("A must come with l or u, each with an entry for every row")
    offset = arrays.get("offset", arrays.get("r", 0.0))
    fields["offset"] = _vector(offset, "the offset").item()
    if "names" in arrays and (text := str(np.ravel(arrays["names"])[0])).startswith("{"):
        names = json.loads(text)
        fields["formulation"] = str(names["formulation"])
        for kind in _BLOCKS:
            fields[kind] = {name: slice(*at) for name, at in names[kind].items()}
    return fields


def _vector(value: Any, name: str) -> Any:
    if sum(length > 1 for length in np.shape(value)) > 1:
        raise ValueError(f"{name} must be a vector, but has shape {value.shape}")
    if sp.issparse(value):
        require_memory(8 * max(value.shape), name)
        value = value.toarray()
    return np.ravel(value)


def _names_as_text(fields: Mapping[str, Any]) -> str:
    blocks = {
        kind: {name: [int(at.start), int(at.stop)] for name, at in fields[kind].items()}
        for kind in _BLOCKS
    }
    return json.dumps({"formulation": fields["formulation"], **blocks})
