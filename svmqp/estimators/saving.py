"""A fitted estimator as the ``Model`` that files hold."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from svmqp.errors import InputError
from svmqp.kernels.definitions import Linear
from svmqp.modelling.coupling import Sigmoids
from svmqp.modelling.fitted import FittedFunction, Output, Predictor
from svmqp.modelling.voting import MulticlassPredictor
from svmqp.numerics.arrays import dense
from svmqp.storage.model import AnyPredictor, Model, SeveralFunctions, Standardisation


def model_of(estimator: Any) -> Model:
    """All that an estimator needs to predict. It may be in a search, or follow a scaler."""
    if hasattr(estimator, "refit"):
        check_is_fitted(estimator)
        if not estimator.refit:
            raise InputError("a search with refit=False has no model to save")
        return model_of(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return _of_pipeline(estimator)
    if not hasattr(estimator, "formulation"):
        kind = f"{type(estimator).__module__}.{type(estimator).__name__}"
        raise InputError(f"a model file holds svmqp's own estimators, not {kind}")
    check_is_fitted(estimator)
    report = {
        "status": str(estimator.status_),
        "certificate": {name: float(at) for name, at in asdict(estimator.certificate_).items()},
        "backend": estimator.backend_,
        "formulation": estimator.formulation_,
    }
    votes = len(getattr(estimator, "classes_", ())) > 2 and hasattr(estimator, "break_ties")
    return Model(
        _named(_predictor(estimator), estimator),
        report,
        sigmoids=_sigmoids(estimator),
        break_ties=bool(votes and estimator.break_ties),
        by_pairs=bool(votes and estimator.decision_function_shape == "ovo"),
    )


def _of_pipeline(pipeline: Any) -> Model:
    *steps, last = (step for _, step in pipeline.steps if step not in (None, "passthrough"))
    model = model_of(last)
    if not steps:
        return model
    if len(steps) > 1 or type(scaler := steps[0]) is not StandardScaler or model.standardisation:
        names = ", ".join(type(step).__name__ for step in steps)
        raise InputError(
            f"a model file holds one StandardScaler before the estimator, not {names}; "
            "skl2onnx converts whole pipelines, after import svmqp.onnx"
        )
    scale = scaler.scale_ if scaler.with_std else np.ones(model.width)
    scaling = Standardisation(scaler.mean_ if scaler.with_mean else None, scale)
    return replace(model, predictor=_named(model.predictor, scaler), standardisation=scaling)


def _predictor(estimator: Any) -> AnyPredictor:
    if getattr(estimator, "_objects", None) is not None:
        raise InputError("a callable kernel cannot be saved, because a model file holds no code")
    if hasattr(estimator, "_predictor"):
        predictor: AnyPredictor = estimator._predictor
        return predictor
    if hasattr(estimator, "_predictors"):
        return _of_custom(estimator)
    weights = np.asarray(dense(estimator.coef_), dtype=np.float64)
    intercepts = np.zeros(len(np.atleast_2d(weights))) + estimator.intercept_
    if not is_classifier(estimator):
        return Predictor(FittedFunction(Linear(), weights, float(intercepts[0])), "values")
    classes, width = estimator.classes_, weights.shape[1]
    return MulticlassPredictor(Linear(), classes, "ovr", width, intercepts, weights)


def _of_custom(estimator: Any) -> AnyPredictor:
    first, *others = predictors = estimator._predictors
    if is_outlier_detector(estimator):
        return Predictor(first.function, "sphere" if first.output == "sphere" else "inliers")
    if any(each.output == "sphere" for each in predictors):
        raise InputError('an SVDD model can be saved only with task="outliers"')
    classes = estimator.classes_ if is_classifier(estimator) else None
    if others:
        functions = {f"f{at + 1}": each.function for at, each in enumerate(predictors)}
        return SeveralFunctions(functions, {}, classes)
    output: Output = "values" if classes is None else "classes"
    return Predictor(first.function, output, classes)


def _named(predictor: AnyPredictor, estimator: Any) -> AnyPredictor:
    """The predictor with the names of the features that the estimator was fitted to."""
    if not hasattr(estimator, "feature_names_in_"):
        return predictor
    columns = tuple(map(str, estimator.feature_names_in_))
    if isinstance(predictor, MulticlassPredictor):
        return replace(predictor, columns=columns)
    if isinstance(predictor, Predictor):
        return replace(predictor, function=replace(predictor.function, columns=columns))
    functions = {name: replace(at, columns=columns) for name, at in predictor.functions.items()}
    return replace(predictor, functions=functions)


def _sigmoids(estimator: Any) -> Sigmoids | None:
    if not hasattr(estimator, "predict_proba"):
        return None
    sigmoids: Sigmoids | None = estimator._sigmoids
    if estimator._calibrated is None:
        return sigmoids
    # Version 0.1.0 calibrated each class against the rest. With two, that is one sigmoid.
    if len(estimator.classes_) > 2:
        raise InputError(
            "a model file cannot hold the probabilities of svmqp 0.1.0 for more than two classes; "
            "fit again, or leave them out with set_params(probability=False)"
        )
    (platt,) = estimator._calibrated.calibrated_classifiers_[0].calibrators
    return Sigmoids(np.array([-platt.a_]), np.array([-platt.b_]))
