"""What a user can see of a stored object, as plain values. Both versions run this code."""

from dataclasses import asdict, is_dataclass

import numpy as np
import scipy.sparse as sp

import svmqp as sq

X = np.sin(np.arange(90.0) ** 2).reshape(30, 3) * [1, 2, 3]
NEW = X[:8] + 0.25
RBF = sq.RBF(gamma=0.5)

_ESTIMATOR = (
    "classes_ class_weight_ coef_ intercept_ dual_coef_ support_ support_vectors_ n_support_ "
    "n_iter_ offset_ shape_fit_ fit_status_ n_features_in_ feature_names_in_ status_ backend_ "
    "formulation_ certificate_ certificates_"
)
_SOLUTION = (
    "status objective gap certificate alpha support w b backend formulation working_set claim "
    "iterations timings classes"
)
_QP = "P q A l u lb ub offset variable_blocks row_blocks formulation"
_QP_SOLUTION = "x y z error primal_residual dual_residual"
_METHODS = "predict decision_function predict_proba predict_log_proba score_samples"


def nonnegative(X, y, C=1.0):
    problem = sq.classification(X, y, C)
    return problem.subject_to(problem.f.w >= 0)


def huber(X, y, delta=1.0):
    f = sq.Function(RBF)
    return sq.Problem(0.5 * sq.squared_norm(f) + sq.huber(y - f(X), delta))


def novelty(X):
    return sq.one_class(X, 0.3, kernel=RBF)


def quadratic(A, B):
    return (A @ B.T + 1) ** 2


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A], dtype=float)


def observe(stored, new=None, expressions=(), constraints=()):
    """Every attribute that ``stored`` has, and its answers on ``new`` data."""
    names = f"{_ESTIMATOR} {_SOLUTION} {_QP} {_QP_SOLUTION}".split()
    seen = {name: getattr(stored, name) for name in names if hasattr(stored, name)}
    if isinstance(stored, sq.QP):
        seen["objective"] = stored.objective(np.ones(len(stored.q)))
    for name in _METHODS.split():
        if new is not None and hasattr(stored, name):
            try:
                seen[name] = getattr(stored, name)(new)
            except sq.InputError:
                continue
    if hasattr(stored, "report"):
        seen["report"] = stored.report() if callable(stored.report) else stored.report
    if type(stored).__name__ != "Model" and " at 0x" not in repr(stored):
        seen["repr"] = " ".join(repr(stored).split())
    seen["values"] = [stored.value(expression) for expression in expressions]
    seen["duals"] = [stored.dual(constraint) for constraint in constraints]
    return plain(seen)


def plain(value):
    if sp.issparse(value):
        return value.toarray().tolist()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_dataclass(value):
        return plain(asdict(value))
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return [value.start, value.stop] if isinstance(value, slice) else value
