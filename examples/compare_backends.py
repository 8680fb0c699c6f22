"""Compare the backends on the data that comes with scikit-learn, and draw the result.

    python examples/compare_backends.py [FOLDER]

It prints the table of docs/comparing.md, and writes that page's two plots into FOLDER.
"""

import sys
from pathlib import Path

from sklearn import datasets
from sklearn.preprocessing import scale

import svmqp as sq

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

cancer, wine, digits, diabetes = (
    getattr(datasets, f"load_{name}")() for name in ("breast_cancer", "wine", "digits", "diabetes")
)
threes_and_eights = (digits.target == 3) | (digits.target == 8)
data = {
    "cancer": (sq.classification, cancer.data, cancer.target),
    "wine": (sq.classification, wine.data, wine.target == 1),
    "digits": (sq.classification, digits.data[threes_and_eights], digits.target[threes_and_eights]),
    "diabetes": (sq.quantile_regression, diabetes.data, scale(diabetes.target)),
}
problems = {
    f"{name}, {kind}, C={C}": family(scale(X), y, C=C, kernel=kernel)
    for name, (family, X, y) in data.items()
    for kind, kernel in (("linear", sq.Linear()), ("RBF", sq.RBF(gamma=1 / X.shape[1])))
    for C in (1, 100)
}

result = sq.compare(problems, time_limit=10)
print(result.to_markdown(), result.environment, sep="\n")
result.plot_profile().figure.savefig(folder / "comparison-profile.png", dpi=120)

name = "cancer, RBF, C=1"
by_tolerance = sq.compare(
    {name: problems[name]}, formulations="dual", tol=[1e-1, 1e-3, 1e-6, 1e-9], repeats=3
)
by_tolerance.plot_accuracy(problem=name).figure.savefig(folder / "comparison-accuracy.png", dpi=120)
