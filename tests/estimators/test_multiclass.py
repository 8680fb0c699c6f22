from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import make_blobs

import svmqp as sq
from svmqp.kernels import expansion
from svmqp.multiclass import solve as multiclass
from svmqp.multiclass.solve import MulticlassProblem, solve_multiclass
from svmqp.numerics import threads

X, y = make_blobs(90, 3, centers=4, cluster_std=4, random_state=0)
NEW = np.random.default_rng(0).normal(scale=6, size=(300, 3))
RBF = sq.RBF(0.05)


@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [(RBF, {"gamma": 0.05}), (RBF.__call__, {"gamma": 0.05}), (None, {"kernel": "linear"})],
)
def test_one_vs_one_equals_libsvm(kernel, theirs, monkeypatch):
    monkeypatch.setattr(expansion, "_CHUNK_VALUES", 1)
    solution = solve_multiclass(MulticlassProblem(sq.classification, X, y, kernel=kernel))
    libsvm = svm.SVC(tol=1e-9, **theirs).fit(X, y)
    assert solution.status == "optimal"
    assert_array_equal(solution.support, libsvm.support_)
    assert_array_equal(solution.predictor.predict(NEW), libsvm.predict(NEW))
    scores = solution.predictor.decision_function(NEW)
    assert_allclose(scores, libsvm.decision_function(NEW), atol=1e-3)


@pytest.mark.parametrize("kernel", [sq.Linear(), RBF, sq.Precomputed()])
@pytest.mark.parametrize(
    "family",
    [
        partial(sq.classification, loss="squared"),
        partial(sq.classification, loss="squared_hinge", intercept="penalized"),
        partial(sq.nu_classification, nu=0.45),
    ],
)
def test_one_vs_rest_equals_its_binary_problems(family, kernel):
    X, y = make_blobs(45, 3, centers=3, random_state=1)
    train, new = (RBF(X, X), RBF(NEW, X)) if kernel == sq.Precomputed() else (X, NEW)
    solution = solve_multiclass(MulticlassProblem(family, train, y, kernel=kernel, strategy="ovr"))
    binary = [sq.solve(family(train, y == label, kernel=kernel)) for label in range(3)]
    expected = np.column_stack([each.decision_function(new) for each in binary])
    assert_allclose(solution.predictor.decision_function(new), expected, atol=1e-6)
    assert solution.certificate.objective == pytest.approx(sum(s.objective for s in binary))


def test_many_linear_pairs_on_wide_data_keep_support_vectors(monkeypatch):
    wide = sp.random_array((40, 3000), density=0.001, rng=0, format="csr")
    problem = MulticlassProblem(sq.classification, wide, np.arange(40) % 4)
    as_weights = solve_multiclass(problem).predictor
    monkeypatch.setattr(multiclass, "_ALWAYS_WEIGHTS", 0)
    as_points = solve_multiclass(problem).predictor
    assert as_weights.points is None
    assert sp.issparse(as_points.points)
    assert_allclose(as_points.model_values(wide), as_weights.model_values(wide), atol=1e-8)


def test_pairs_share_a_callable_kernels_values():
    computed = []

    def kernel(A, B):
        computed.append(len(A) * len(B))
        return RBF(A, B)

    solve_multiclass(MulticlassProblem(sq.classification, X, y, kernel=kernel))
    assert sum(computed) == len(X) ** 2


def test_pairs_on_many_features_equal_libsvm():
    wide, labels = make_blobs(60, 150, centers=4, cluster_std=9, random_state=0)
    solution = solve_multiclass(
        MulticlassProblem(sq.classification, wide + 1e6, labels, kernel=sq.RBF(5e-5))
    )
    libsvm = svm.SVC(gamma=5e-5, tol=1e-9, decision_function_shape="ovo").fit(wide, labels)
    values = solution.predictor.model_values(wide + 1e6)
    assert_allclose(-values, libsvm.decision_function(wide), atol=1e-5)


def test_small_pairs_of_large_data_equal_libsvm():
    many, labels = make_blobs(800, 3, centers=8, cluster_std=3, random_state=0)
    solution = solve_multiclass(
        MulticlassProblem(sq.classification, many, labels, kernel=RBF), tol=1e-10
    )
    libsvm = svm.SVC(gamma=0.05, tol=1e-9, decision_function_shape="ovo").fit(many, labels)
    assert solution.status == "optimal"
    assert_allclose(-solution.predictor.model_values(NEW), libsvm.decision_function(NEW), atol=1e-4)


def test_threads_change_neither_results_nor_errors(monkeypatch):
    problem = MulticlassProblem(sq.classification, X, y, kernel=RBF)
    in_turn = solve_multiclass(problem)
    monkeypatch.setattr("svmqp.batch.costs.STACK_BYTES", 0)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    assert_array_equal(solve_multiclass(problem).dual, in_turn.dual)
    with pytest.raises(sq.InputError, match="class 1 against class 0"):
        solve_multiclass(MulticlassProblem(partial(sq.classification, C=-1), X, y, kernel=RBF))


def test_a_class_without_weight_is_left_out():
    weighted = MulticlassProblem(sq.classification, X, y, kernel=RBF, sample_weight=y != 1)
    removed = MulticlassProblem(sq.classification, X[y != 1], y[y != 1], kernel=RBF)
    ours, expected = solve_multiclass(weighted).predictor, solve_multiclass(removed).predictor
    assert ours.classes.tolist() == [0, 2, 3]
    assert_allclose(ours.model_values(NEW), expected.model_values(NEW))


def test_errors_name_the_pair():
    problem = MulticlassProblem(sq.nu_classification, np.arange(22)[:, None], [*"a" * 20, *"bc"])
    with pytest.raises(sq.InputError, match="class b against class a: nu is"):
        solve_multiclass(problem)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.ones(90)}, "one class"),
        ({"y": np.where(y, y, np.nan)}, "NaN at row"),
        ({"y": y, "class_weight": {7: 2}}, r"names \[7\]"),
        ({"y": y, "class_weight": "even"}, "dict or"),
        ({"y": y, "kernel": sq.Precomputed()}, "square"),
        ({"y": y, "strategy": "all"}, "unknown strategy"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(sq.InputError, match=message):
        MulticlassProblem(sq.classification, X, **arguments)


def test_too_many_classes_are_refused():
    with pytest.raises(sq.TooLargeError, match="1,001 classes"):
        MulticlassProblem(sq.classification, np.arange(1001)[:, None], np.arange(1001))


def test_progress_and_one_warning_for_all_models():
    steps = []
    problem = MulticlassProblem(sq.classification, X, y, kernel=RBF)
    with pytest.warns(sq.AccuracyWarning) as caught:
        solution = solve_multiclass(
            problem, max_iter=1, polish=False, progress=lambda *step: steps.append(step)
        )
    assert (len(caught), solution.status) == (1, "limit")
    assert steps == [(done, 6) for done in range(1, 7)]
