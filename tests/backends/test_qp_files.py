import highspy
import numpy as np
import pytest
import scipy.io

import svmqp as sq
from tests.backends.helpers import HS21, MAROS_MESZAROS
from tests.data import breast_cancer, public_file

SUFFIXES = [".mps", ".qps", ".mat", ".npz"]
INF = np.inf


def assert_same(found, expected):
    for name in ("q", "l", "u", "lb", "ub", "offset"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)
    for name in "PA":
        np.testing.assert_array_equal(*(getattr(qp, name).toarray() for qp in (found, expected)))


def svm(formulation):
    return sq.classification(*breast_cancer(30), kernel=sq.RBF(gamma=0.05)).to_qp(formulation)


def awkward():
    """Empty columns, an empty row, every kind of bound, and names that MPS cannot spell."""
    return sq.QP(
        np.diag([1 / 3, 0, 0, 1e-21, 1e18]),
        [0, 1e25, 0, np.pi, 0],
        [[0, 0, 0, 0, 0], [0, 1e17, 0, 1e-21, 0], [0, 0, 0, 1, 1]],
        [-1, -INF, 0.1],
        [3, 1 / 7, 0.1],
        lb=[-INF, 0, -INF, 1, -3],
        ub=[INF, INF, -2, 1, -1],
        offset=-1 / 7,
        variable_blocks={"größe [cm]": slice(2), "$ *": slice(2, None)},
    )


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".MPS", ".Mat", ".NPZ"])
@pytest.mark.parametrize(
    "make", [lambda: svm("dual"), lambda: svm("slack"), awkward, lambda: sq.QP(None, [1.5])]
)
def test_a_saved_qp_comes_back_exactly(make, suffix, tmp_path, capfd):
    qp, file = make(), tmp_path / f"é q{suffix}"
    qp.save(file)
    loaded = sq.QP.load(str(file))
    assert_same(loaded, qp)
    assert (loaded.variable_blocks, loaded.row_blocks) == (qp.variable_blocks, qp.row_blocks)
    assert loaded.formulation == ("plain" if "ps" in suffix.lower() else qp.formulation)
    assert list(tmp_path.iterdir()) == [file]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("formulation", "sign"), [("dual", -1), ("slack", 1)])
def test_highs_solves_an_exported_svm_to_the_same_value(formulation, sign, tmp_path):
    problem = sq.quantile_regression(*breast_cancer(40), 0.3)
    problem.to_qp(formulation).save(file := tmp_path / "svm.mps")
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(file))
    highs.run()
    assert sign * highs.getObjectiveValue() == pytest.approx(sq.solve(problem).objective)


def test_a_mat_file_is_whole_for_a_reader_that_knows_no_bounds(tmp_path):
    HS21[0].save(tmp_path / "qp.mat")
    stored = scipy.io.loadmat(tmp_path / "qp.mat")
    qp = sq.QP(*(stored[name] for name in "PqAlu"), offset=stored["r"].item())
    assert sq.solve_qp(qp, "cvxopt").objective == pytest.approx(HS21[1])


@pytest.mark.parametrize("name", sorted(MAROS_MESZAROS.keys() - {"PRIMAL1"}))
def test_published_qps_files_give_their_optima(name):
    result = sq.solve_qp(sq.QP.load(public_file(f"qp/{name}.QPS")))
    assert (result.status, result.objective) == ("optimal", pytest.approx(MAROS_MESZAROS[name]))


def save_arrays(file, **arrays):
    np.savez(file, **arrays) if file.suffix == ".npz" else scipy.io.savemat(file, arrays)


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
def test_arrays_as_others_write_them(suffix, tmp_path):
    arrays = {"P": np.diag([0.02, 2]), "q": np.zeros(2, "u1"), "A": [[10, -1]], "l": 10, "u": []}
    save_arrays(file := tmp_path / f"qp{suffix}", **arrays, lb=[2, -50], ub=[50, 50], r=-100)
    assert_same(sq.QP.load(file), HS21[0])


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": np.eye(2)}, "no array named P or q"),
        ({"P": np.eye(2), "q": [1, 1], "G": np.eye(2), "h": [0, 0]}, "it has G"),
        ({"P": np.eye(2), "q": [1, 1], "A": np.eye(2)}, "A must come with l or u"),
        ({"P": np.eye(2), "q": [1, np.nan]}, "q contains NaN"),
        ({"P": np.array([[1], "a"], dtype=object), "q": [1, 1]}, "pickle|not a real array"),
    ],
)
def test_foreign_arrays_are_refused(arrays, cause, suffix, tmp_path):
    save_arrays(file := tmp_path / f"qp{suffix}", **arrays)
    with pytest.raises(sq.InputError, match=rf"qp\{suffix}.*({cause})"):
        sq.QP.load(file)


@pytest.mark.parametrize("suffix", [".mps", ".mat", ".npz"])
def test_a_file_cut_short_or_of_another_kind_is_refused(suffix, tmp_path):
    HS21[0].save(file := tmp_path / f"qp{suffix}")
    whole = file.read_bytes()
    for content in [b"label,x\n1,2\n", *(whole[:end] for end in range(0, len(whole) - 2, 23))]:
        file.write_bytes(content)
        with pytest.raises(sq.InputError, match=rf"qp\{suffix}"):
            sq.QP.load(file)


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
def test_a_changed_byte_is_refused_or_changes_nothing(suffix, tmp_path):
    HS21[0].save(file := tmp_path / f"qp{suffix}")
    whole = file.read_bytes()
    for at in range(0, len(whole), len(whole) // 150):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0x21]) + whole[at + 1 :])
        try:
            assert_same(sq.QP.load(file), HS21[0])
        except sq.SvmqpError as error:
            assert file.name in str(error)


def test_a_type_code_that_would_crash_scipy_is_refused(tmp_path):
    save_arrays(file := tmp_path / "qp.mat", P=[[2.0]], q=[1.0])
    doubles = np.array([9, 8], "<u4").tobytes()
    file.write_bytes(file.read_bytes().replace(doubles, b"\x0e" + doubles[1:]))
    with pytest.raises(sq.InputError, match="P is damaged"):
        sq.QP.load(file)


def test_what_mps_cannot_hold_is_refused_and_the_old_file_stays(tmp_path):
    (file := tmp_path / "qp.mps").write_text("old")
    with pytest.raises(sq.InputError, match=r"qp\.mps.*l is above"):
        sq.QP([[1]], [1], [[1]], [2], [1]).save(file)
    assert (file.read_text(), list(tmp_path.iterdir())) == ("old", [file])


def test_a_side_that_is_1e20_but_for_rounding_is_infinite():
    qp = sq.QP(None, [1], [[1]], [-9.999999999999998e19], np.float32([1e20]), ub=9e19)
    assert (qp.l, qp.u, qp.ub) == (-INF, INF, 9e19)


def test_bad_paths_are_named(tmp_path):
    with pytest.raises(sq.InputError, match=r"qp\.txt.*\.mps, \.qps, \.mat, \.npz"):
        HS21[0].save(tmp_path / "qp.txt")
    with pytest.raises(sq.InputError, match=r"cannot write.*qp\.mat"):
        HS21[0].save(tmp_path / "nowhere" / "qp.mat")
    with pytest.raises(sq.InputError, match=r"cannot read.*qp\.npz"):
        sq.QP.load(tmp_path / "qp.npz")
