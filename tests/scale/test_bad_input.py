"""Faults in late blocks, and the entry points that would have to load Dask data whole."""

import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest

import svmqp as sq
from svmqp import estimators
from tests.scale.helpers import lazy, make

pytestmark = pytest.mark.usefixtures("one_thread")

X, T, Y = make(800)


def spoiled(array, value):
    array = array.copy()
    array[-30] = value
    return lazy(array)


def with_short_last_block(array):
    blocks = [dask.delayed(block) for block in np.split(array[:-1], range(100, 800, 100))]
    return da.concatenate([da.from_delayed(block, (np.nan,), float) for block in blocks])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((spoiled(X, np.nan), lazy(Y), None), "block 7: X contains NaN at row 70"),
        ((lazy(X), spoiled(Y, np.nan), None), "block 7: y contains NaN"),
        ((lazy(X), spoiled(Y, 0), None), r"block 7: y has a third class \(0"),
        ((lazy(X), lazy(Y), spoiled(abs(Y), -1)), "block 7: sample_weight has a negative"),
        ((lazy(X), with_short_last_block(Y), None), "block 7: y has length 99, but there are 100"),
        ((lazy(X), lazy(Y[1:]), None), "y has length 799, but there are 800"),
        ((lazy(X), Y[1:], None), "y has length 799, but there are 800"),
        ((lazy(X), lazy(abs(Y)), None), "only one class"),
        ((lazy(X), lazy(Y), lazy(Y > 0)), "gives class -1.0 no weight"),
        ((lazy(X), lazy(Y), 0), "zero for every row"),
        ((lazy(X)[:0], lazy(Y)[:0], None), "no rows"),
        ((lazy(T), lazy(Y), None), "two-dimensional"),
        ((dask.delayed(X), Y, None), "must be a Dask array or frame"),
    ],
)
def test_bad_data_is_an_input_error(data, message):
    with pytest.raises(sq.InputError, match=message):
        sq.solve(sq.classification(*data[:2], sample_weight=data[2]))


def unreadable(array):
    return lazy(array).map_blocks(lambda _: pytest.fail("the data was read"), meta=array[:0])


LOADERS = {
    "a kernel": lambda X, y: sq.classification(X, y, kernel=sq.RBF(1)),
    "nu": sq.nu_classification,
    "nu regression": sq.nu_regression,
    "labels alone": lambda _, y: sq.nu_classification(X, y),
    "one class": lambda X, _: sq.one_class(X),
    "f(X)": lambda X, _: sq.Function()(X),
    "a factor": lambda _, y: sq.Function()(X) * y,
    "a matrix": lambda X, _: sq.Variable(800) @ X,
    "a mask": lambda _, y: sq.Function()(X)[y > 0],
    "the whole QP": lambda X, y: sq.solve(sq.classification(X, y), working_set=False),
    "to_qp": lambda X, y: sq.classification(X, y).to_qp(),
    "crosscheck": lambda X, y: sq.crosscheck(sq.classification(X, y)),
    "compare": lambda X, y: sq.compare({"lazy": sq.classification(X, y)}),
    "SVC": estimators.SVC().fit,
    "a callable kernel": estimators.SVR(kernel=lambda A, B: A @ B.T).fit,
    "OneClassSVM": estimators.OneClassSVM().fit,
    "L1": estimators.LinearSVC("l1").fit,
    "a search": estimators.GridSearchCV(estimators.LinearSVC(), {"C": [1]}).fit,
    "a scorer": estimators.GridSearchCV(estimators.LinearSVC(), {"C": [1]}, scoring="f1").score,
}


@pytest.mark.parametrize("name", LOADERS)
def test_what_cannot_stream_says_so_and_reads_nothing(name):
    with pytest.raises(sq.InputError, match="cannot stream"):
        LOADERS[name](unreadable(X), unreadable(Y))


def test_arguments_are_checked_before_any_data_is_read():
    with pytest.raises(sq.InputError, match="C must be"):
        sq.classification(unreadable(X), unreadable(Y), -1)
    with pytest.raises(sq.InputError, match="client must be"):
        sq.solve(sq.classification(unreadable(X), unreadable(Y)), client="scheduler")
    with pytest.raises(sq.InputError, match="4 columns"):
        sq.solve(sq.classification(X, Y)).predict(unreadable(X[:, :4]))


def test_data_in_memory_never_imports_dask():
    program = (
        "import sys, svmqp as sq; sq.solve(sq.classification([[0], [1]], [0, 1])).predict([[2]]);"
        "assert not {'dask', 'svmqp.cluster'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
