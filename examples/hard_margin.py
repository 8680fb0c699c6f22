"""The hard-margin SVM of the classic cvxopt tutorial, on every formulation and backend.

Published: objective 0.05433283, w = (0.2347433, -0.2314331), b = 1.172659, support rows 7 and 39.
It draws hard_margin.png in the current folder, with the tutorial's three kernels.
"""

import math

from sklearn.datasets import make_blobs

import svmqp as sq

X, y = make_blobs(n_samples=40, centers=2, n_features=2, random_state=42)
problem = sq.classification(X, y, C=math.inf)

for formulation in ("dual", "primal"):
    print(repr(problem.to_qp(formulation)))
    for backend in sq.available_backends():
        solution = sq.solve(problem, backend, formulation)
        print(
            f"  {backend:20}{solution.status}, objective {solution.objective:.8f}, "
            f"w = ({solution.w[0]:.7f}, {solution.w[1]:.7f}), b = {solution.b:.6f}, "
            f"support rows {solution.support}"
        )

try:
    from matplotlib import pyplot
except ImportError:
    print('For the picture, run: pip install ".[plot]"')
else:
    kernels = {"x·z": sq.Linear(), "(1 + x·z)³": sq.Polynomial(3), "RBF, σ = 5": sq.RBF(sigma=5)}
    figure, axes = pyplot.subplots(1, 3, figsize=(12, 4), layout="constrained")
    for ax, (title, kernel) in zip(axes, kernels.items(), strict=True):
        solution = sq.solve(sq.classification(X, y, C=math.inf, kernel=kernel))
        sq.plot.boundary(solution, X, y, ax=ax).set_title(title)
    figure.savefig("hard_margin.png")
