import sys

import numpy as np
import pytest
from hypothesis import given

import svmqp as sq
from svmqp.testing import DIFFICULTIES, Case, cases, planted_problem, problems


@given(cases(["svdd", "custom"], "rbf", (5, 8), "hard", features=2))
def test_a_narrowed_strategy_keeps_to_its_limits(case):
    assert case.family in ("svdd", "custom") and case.trait in DIFFICULTIES["hard"]
    assert 5 <= case.rows <= 8 and case.features <= 2
    assert all(isinstance(f.kernel, sq.RBF) for f in case.problem().functions)


def test_custom_models_can_have_several_of_everything():
    some = (Case("custom", seed=seed, more_kernels=("rbf", "linear")) for seed in range(10))
    sizes = [
        (len(each.functions), len(each.objective.losses), len(each.constraints))
        for each in map(Case.problem, some)
    ]
    assert max(map(min, sizes)) == 3


def test_a_case_is_made_again_from_its_repr():
    case = Case("custom", "rbf", "shifted", 9, 3, 77, ("linear",))
    first, second = (each.problem().to_qp("dual") for each in (case, eval(repr(case))))
    assert np.array_equal(first.P.toarray(), second.P.toarray())


def test_the_trait_at_bounds_puts_every_multiplier_on_one():
    case = Case("one_class", "rbf", "at_bounds")
    assert sq.solve(case.problem()).alpha == pytest.approx(case.arguments()["sample_weight"])


def test_planted_weights_are_those_of_libsvm():
    from sklearn.svm import SVR

    planted = planted_problem("regression", rows=30, features=3)
    (C, loss), *_ = planted.problem.objective.losses
    model = SVR(kernel="linear", C=C, epsilon=0.2, tol=1e-5).fit(planted.X, loss.argument.constant)
    assert [*model.coef_[0], *model.intercept_] == pytest.approx([*planted.w, planted.b], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"family": "svm"}, "unknown family 'svm'.*classification"),
        ({"kernel": ["rbf", "sigmoid"]}, "unknown kernel 'sigmoid'"),
        ({"difficulty": []}, "difficulty is empty"),
        ({"size": 1}, "size"),
        ({"size": (9, 3)}, "size"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, cause):
    with pytest.raises(sq.InputError, match=cause):
        problems(**arguments)


def test_without_hypothesis_a_strategy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ImportError, match="pip install hypothesis"):
        problems()
