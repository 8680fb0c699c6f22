"""SVR, the ν models, one-class and the polynomial kernel against oneDAL and LIBSVM."""

from collections.abc import Iterator
from typing import Any

from benchmarks.harness import Bench
from benchmarks.judge import Trial
from benchmarks.suites.kernel import FLOOR_NOTE, race_with_floor
from benchmarks.tables import Mean, table

_CASES: list[tuple[str, str, str, dict[str, Any]]] = [
    ("abalone", "regression", "rbf", {"C": 10, "epsilon": 0.1, "gamma": 0.125}),
    ("cpusmall", "regression", "rbf", {"C": 10, "epsilon": 0.1, "gamma": 0.1}),
    ("abalone", "nu_regression", "rbf", {"C": 1, "nu": 0.5, "gamma": 0.125}),
    ("cpusmall", "nu_regression", "rbf", {"C": 1, "nu": 0.5, "gamma": 0.1}),
    ("magic04", "nu_classification", "rbf", {"nu": 0.35, "gamma": 0.1}),
    ("phishing", "nu_classification", "rbf", {"nu": 0.15, "gamma": 0.05}),
    ("magic04", "one_class", "rbf", {"nu": 0.1, "gamma": 0.1}),
    ("a9a", "one_class", "rbf", {"nu": 0.05, "gamma": 0.05}),
    ("magic04", "classification", "poly", {"C": 1, "gamma": 0.1}),
    ("phishing", "classification", "poly", {"C": 1, "gamma": 0.05}),
]
_SYMBOLS = {"epsilon": "ε", "nu": "ν", "gamma": "γ"}


def run(bench: Bench) -> Iterator[str]:
    """The table of the other kernel models."""
    races = []
    for source, family, kernel, parameters in _CASES:
        name, X, y = bench.data.public(source, standardised=source not in ("a9a", "phishing"))
        values = ", ".join(f"{_SYMBOLS.get(key, key)} = {v:g}" for key, v in parameters.items())
        trial = Trial(X, y, family, kernel, **parameters)
        races.append(race_with_floor(bench, f"{family}, {kernel}: {name}, {values}", trial, cap=15))
    note = f"The polynomial is (γ x·z + 1)³. oneDAL has no one-class model. {FLOOR_NOTE}"
    yield table("Other kernel models", note, races, Mean(2))
