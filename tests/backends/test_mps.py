"""MPS as others write it. What is expected is what Gurobi 14 and CPLEX 22 read."""

import lzma

import numpy as np
import pytest

import svmqp as sq
from tests.backends.helpers import HS21
from tests.backends.test_qp_files import assert_same
from tests.data import public_file

INF = np.inf
HS21_TEXT = """NAME hs21
ROWS
 N cost
 G limit
COLUMNS
 a limit 10
 b limit -1
RHS
 rhs cost 100 limit 10
BOUNDS
 LO box a 2
 UP box a 50
 LO box b -50
 UP box b 50
QUADOBJ
 a a 0.02
 b b 2
ENDATA
"""
NEGATED = HS21_TEXT.replace("cost 100", "cost -100").replace("0.02\n b b 2", "-0.02\n b b -2")
FIXED = """NAME          HS 21
ROWS
 N  COST
 G  LIMIT 1
COLUMNS
    X 1       LIMIT 1            10.
    X 2       LIMIT 1            -1.
RHS
              COST              100.   LIMIT 1            10.
BOUNDS
 LO           X 1                 2.
 UP           X 1                50.
 LO           X 2               -50.
 UP           X 2                50.
QUADOBJ
    X 1       X 1                .02
    X 2       X 2                 2.
ENDATA
"""
TWO_OBJECTIVES = HS21_TEXT.replace(" N cost", " N other\n N cost").replace(" b l", " b other 3 l")
SAME = {
    "Windows": "\ufeff" + HS21_TEXT.replace("\n", "\r\n"),
    "old Mac": HS21_TEXT.replace("\n", "\r"),
    "tabs and accents": "* Größe\n\n" + HS21_TEXT.replace(" ", "\t").replace("limit", "höhe"),
    "lower case": HS21_TEXT.lower(),
    "not indented": HS21_TEXT.replace("\n ", "\n").replace("rhs", "RHS"),
    "fixed columns": FIXED,
    "numeric names": HS21_TEXT.replace(" a", " 1").replace("limit", "1").replace("rhs", "1"),
    "Fortran": HS21_TEXT.replace("0.02", "2D-2"),
    "the whole matrix": HS21_TEXT.replace("QUADOBJ", "QMATRIX"),
    "QSECTION": HS21_TEXT.replace("QUADOBJ", "QSECTION cost"),
    "MAX": NEGATED.replace("ROWS", "OBJSENSE\n MAX\nROWS"),
    "MAXIMIZE on one line": NEGATED.replace("ROWS", "OBJSENSE MAXIMIZE\nROWS"),
    "OBJSEN": NEGATED.replace("ROWS", "OBJSEN\nMAX\nROWS"),
    "OBJNAME": TWO_OBJECTIVES.replace("ROWS", "OBJNAME\n cost\nROWS"),
    "a second N row": TWO_OBJECTIVES.replace("other\n N cost", "cost\n N other"),
    "a remark at the end": HS21_TEXT + "Written by hand\n",
}


@pytest.fixture
def load(tmp_path):
    def load(text):
        (file := tmp_path / "qp.mps").write_bytes(text.encode())
        return sq.QP.load(file)

    return load


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_other_spellings_of_one_qp(text, load):
    assert_same(load(text), HS21[0])


@pytest.mark.parametrize(
    ("lines", "bounds"),
    [
        ("UP box a -7", (-INF, -7)),
        ("LO box a 0\n UP box a -7", (0, -7)),
        ("UP box a -7\n LO box a -9", (-9, -7)),
        ("UP box a 0", (0, 0)),
        ("MI box a", (-INF, INF)),
        ("UP box a 7\n MI box a 0", (-INF, 7)),
        ("FX box a 3", (3, 3)),
        ("UP box a 1e30", (0, INF)),
    ],
)
def test_bounds(lines, bounds, load):
    qp = load(HS21_TEXT.replace("LO box a 2\n UP box a 50", lines))
    assert (qp.lb[0], qp.ub[0]) == bounds


@pytest.mark.parametrize(
    ("kind", "width", "sides"),
    [("G", -3, (10, 13)), ("L", 3, (7, 10)), ("E", 3, (10, 13)), ("E", -3, (7, 10))],
)
def test_ranges(kind, width, sides, load):
    text = HS21_TEXT.replace("BOUNDS", f"RANGES\n r limit {width}\nBOUNDS")
    qp = load(text.replace(" G ", f" {kind} "))
    assert (*qp.l, *qp.u) == sides


@pytest.mark.parametrize("lines", ["QUADOBJ\n a b 1e-17", "QMATRIX\n a b 1e-17\n b a 1e-17"])
def test_an_entry_off_the_diagonal_counts_once_on_each_side(lines, load):
    assert load(HS21_TEXT.replace("QUADOBJ", lines)).P.toarray().tolist() == [
        [0.02, 1e-17],
        [1e-17, 2],
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("b limit", "b limti", "line 7.*limti"),
        (" b limit -1", " b limit -1\n b limit 5", "b and limit has a duplicate"),
        (" b limit -1", " b limit -1\n a cost 5", "a are not together"),
        ("0.02", "0,02", "'0,02' is not a number"),
        ("UP box a", "UI box a", "integer"),
        (" b limit", " m 'MARKER' 'INTORG'\n b limit", "integer"),
        ("UP box b", "UP other b", "two vectors, box and other"),
        ("UP box b 50", "UP box b 50\n FR box b", "contradicts"),
        (" N cost", " N cost 2 1 0 0", "weighted objectives"),
        ("ROWS", "OBJNAME profit\nROWS", "OBJNAME names profit"),
        ("ROWS", "OBJSENSE\n UP\nROWS", "MIN or MAX"),
        ("QUADOBJ", "ENDATA\nNAME again\nQUADOBJ", "QUADOBJ section follows ENDATA"),
        ("QUADOBJ", "QUADOBJ\n a b 1\n b a 1", "duplicate"),
        ("QUADOBJ", "QMATRIX\n a b 1", "not symmetric"),
        ("QUADOBJ", "QCMATRIX limit", "QCMATRIX.*quadratic constraints"),
        ("QUADOBJ", "QSECTION limit", "quadratic constraint"),
        ("QUADOBJ", "SOS", "SOS"),
        ("QUADOBJ", "QUADS", "'QUADS' is not a known section"),
    ],
)
def test_what_is_no_qp_or_is_read_in_two_ways_is_refused_by_name(old, new, cause, load):
    with pytest.raises(sq.InputError, match=rf"qp\.mps.*{cause}"):
        load(HS21_TEXT.replace(old, new))


@pytest.mark.parametrize("name", ["QFORPLAN", "DPKLO1"])
def test_published_files_hold_the_qps_of_their_mat_copies(name):
    qp, copy = (sq.QP.load(public_file(f"qp/{name}.{suffix}")) for suffix in ("QPS", "mat"))
    x = np.random.default_rng(0).random(len(qp.q))
    assert qp.objective(x) == pytest.approx(copy.objective(x))
    rows = np.append(qp.A @ x, x), np.append(qp.l, qp.lb), np.append(qp.u, qp.ub)
    # The copies have their rows in another order.
    np.testing.assert_allclose(np.sort(rows), np.sort([copy.A @ x, copy.l, copy.u]), atol=1e-9)


def test_a_published_file_with_tiny_entries_gives_its_optimum(load):
    with lzma.open(public_file("qp/HUESTIS.QPS.xz"), "rt") as stream:
        qp = load(stream.read())
    # It is min xᵀx with Ax = b and x ≥ 0, whose solution is max(Aᵀy, 0) for some y.
    A, used = qp.A.toarray(), np.ones(len(qp.q), dtype=bool)
    for _ in range(20):
        x = A.T @ np.linalg.solve(A[:, used] @ A[:, used].T, qp.l)
        used = x > 0
    result = sq.solve_qp(qp)
    assert (result.status, result.objective) == ("optimal", pytest.approx(x[used] @ x[used]))
    assert result.objective == pytest.approx(3.4824690e11, rel=1e-5)  # As published.
