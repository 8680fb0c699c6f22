"""``svmqp predict``."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from svmqp.cli.data import Data
from svmqp.cli.labels import pairs_in_order
from svmqp.cli.output import listing, note, output_file, say, say_json
from svmqp.cli.reading import read_for_prediction
from svmqp.errors import InputError
from svmqp.research.tables import as_csv, printable, written
from svmqp.storage.formats import load_model
from svmqp.storage.model import Model

_PLURALS = {
    "prediction": "predictions",
    "decision_value": "decision_values",
    "probability": "probabilities",
}


def predict(arguments: Namespace) -> None:
    """Write a prediction for each row, and score them if the file has labels."""
    file = output_file(arguments, arguments.model, arguments.data)
    if arguments.probability and arguments.decision_values:
        raise InputError("give --probability or --decision-values, not both")
    # A model from SVC(decision_function_shape="ovo") still gets a column for each class.
    model = replace(load_model(arguments.model), by_pairs=False)
    model, data = read_for_prediction(arguments.data, arguments, model)
    X = data.points.matrix
    predictions = None if model.output == "none" else model.predict(X)
    name, values = "prediction", predictions
    if arguments.probability:
        name, values = "probability", model.predict_proba(X)
    elif values is None or arguments.decision_values:
        name, values = "decision_value", model.decision_function(X)
    scores, summary = ({}, None) if data.y is None else _score(model, predictions, data)

    if file is not None:
        written(_as_text(name, values, model, Path(file).suffix.lower()), file)
    if arguments.json:
        result = {_PLURALS[name]: values.tolist()} if file is None else {"output": file}
        if values.ndim > 1 and model.classes is not None:
            result["classes"] = model.classes.tolist()
        say_json({"rows": len(values), **scores, **result})
        return
    if file is None:
        print(_as_text(name, values, model, ""), end="", flush=True)
    if summary is not None:
        say(summary, aside=file is None)
    if file is not None:
        say(f"wrote {len(values):,} rows to {file}")


def _as_text(name: str, values: Any, model: Model, suffix: str) -> str:
    """CSV with a header for a .csv file, and otherwise a bare line for each row."""
    lines = values.reshape(len(values), -1).tolist()
    if suffix == ".csv":
        if values.ndim > 1 and model.classes is not None:
            return as_csv(model.classes.tolist(), lines)
        numbered = [f"{name}_{at + 1}" for at in range(len(lines[0]))]
        return as_csv([name] if values.ndim == 1 else numbered, lines)
    return "".join(" ".join(printable(str(cell)) for cell in line) + "\n" for line in lines)


def _score(model: Model, predictions: Any, data: Data) -> tuple[dict[str, Any], str | None]:
    y = data.y
    if model.output == "none":
        return {}, None
    if model.source.is_ranking:
        return _ranking_score(predictions, data)
    if model.output == "values":
        return _regression_score(predictions, y)
    known = [-1, 1] if model.classes is None else model.classes.tolist()
    if y.dtype.kind == "O":
        predictions, known = np.array(list(map(str, predictions)), object), list(map(str, known))
    unknown = sorted(set(y.tolist()) - set(known))
    if unknown and model.classes is None:
        outliers = int((predictions.astype(int) < 0).sum())
        return {"outliers": outliers}, f"{outliers:,} outliers in {len(y):,} rows"
    if unknown:
        note(f"warning: the model never predicts the labels {listing(unknown)}")
    correct = int((predictions == y).sum())
    summary = f"accuracy {100 * correct / len(y):.6g}% ({correct}/{len(y)})"
    return {"accuracy": correct / len(y), "correct": correct}, summary


def _ranking_score(scores: Any, data: Data) -> tuple[dict[str, Any], str | None]:
    right, total = pairs_in_order(scores, data.y, data.queries)
    if not total:
        return {}, None
    summary = f"{100 * right / total:.6g}% of pairs in order ({right}/{total})"
    return {"pairwise_accuracy": right / total, "pairs": total}, summary


def _regression_score(predictions: Any, y: Any) -> tuple[dict[str, Any], str]:
    errors, variance = predictions - y, float(y.var())
    squared, absolute = float(np.square(errors).mean()), float(np.abs(errors).mean())
    r2 = 1 - squared / variance if variance else float("nan")
    scores = {"mean_squared_error": squared, "mean_absolute_error": absolute, "r2": r2}
    return (
        scores,
        f"mean squared error {squared:.6g}, mean absolute error {absolute:.6g}, R² {r2:.4g}",
    )
