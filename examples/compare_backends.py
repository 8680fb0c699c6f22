"""A solver paper's table, performance profile and convergence figure.

    python examples/compare_backends.py [FOLDER]

cvxopt, CVXPY and OSQP each get the three QPs of an SVM: the dual, the hard-margin primal, and the
soft-margin primal with slacks. The data comes with scikit-learn.
"""

import sys
from pathlib import Path

from sklearn import datasets
from sklearn.preprocessing import scale

import svmqp as sq

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

cancer, wine, digits = datasets.load_breast_cancer(), datasets.load_wine(), datasets.load_digits()
threes_and_eights = (digits.target == 3) | (digits.target == 8)
separable = {
    "cancer": (cancer.data[::3], cancer.target[::3]),
    "wine": (wine.data, wine.target == 1),
    "digits": (digits.data[threes_and_eights][::2], digits.target[threes_and_eights][::2]),
}
problems = {
    f"{name}, {margin}": sq.classification(scale(X), y, C=C)
    for name, (X, y) in separable.items()
    for margin, C in (("hard margin", float("inf")), ("C = 0.1", 0.1), ("C = 1", 1.0))
}

solvers = ["cvxopt", "cvxpy", "osqp"]
result = sq.compare(problems, solvers, tol=[1e-3, 1e-6], time_limit=10, trace=True)
print(result.to_markdown(), result.environment, sep="\n")
result.to_latex(folder / "comparison-table.tex")

accurate = result.select(tol=1e-6)
times = accurate.to_frame().pivot_table("time", "backend", "formulation", "median")
print("", "Median seconds on each of the three QPs, to 1e-6:", times.round(4), sep="\n")
accurate.plot_profile().figure.savefig(folder / "comparison-profile.png", dpi=120)
convergence = accurate.plot_convergence(problem="cancer, C = 1")
convergence.figure.savefig(folder / "comparison-convergence.png", dpi=120)
