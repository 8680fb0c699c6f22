"""The soft-margin SVM of COSMO.jl's example, on every formulation and backend.

COSMO minimises ‖w‖² + Σt with the bias as a feature of -1, and reports 15.555 at
(0.15312, 1.03413, 0.52027). That is twice the objective of C = 0.5 with a penalized intercept:
objective 7.777411, w = (1.034134, 0.520269), b = -0.153124.
It draws soft_margin.png in the current folder.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import svmqp as sq

data = pd.read_csv(Path(__file__).with_name("cosmo_example.csv"))
X, y = data[["x1", "x2"]], data["y"]
problem = sq.classification(X, y, C=0.5, intercept="penalized")

for formulation in ("dual", "slack"):
    print(repr(problem.to_qp(formulation)))
    for backend in sq.available_backends():
        solution = sq.solve(problem, backend, formulation)
        print(
            f"  {backend:20}{solution.status}, objective {solution.objective:.6f}, "
            f"w = ({solution.w[0]:.6f}, {solution.w[1]:.6f}), b = {solution.b:.6f}"
        )

# COSMO's own QP, built by hand: x = (w, t), with yᵢ w·(-1, xᵢ) + tᵢ ≥ 1 and t ≥ 0.
n = len(y)
by_hand = sq.QP(
    P=np.diag([2.0] * 3 + [0.0] * n),
    q=[0.0] * 3 + [1.0] * n,
    A=np.column_stack([-y, X.mul(y, axis=0), np.eye(n)]),
    l=1.0,
    lb=[-np.inf] * 3 + [0.0] * n,
)
answer = sq.solve_qp(by_hand, "osqp")
print(f"By hand: objective {answer.objective:.3f} at {answer.x[:3].round(5)}")

try:
    from matplotlib import pyplot
except ImportError:
    print('For the picture, run: pip install ".[plot]"')
else:
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    sq.plot.boundary(solution, X, y, ax=left)
    sq.plot.sparsity(problem.to_qp("slack"), ax=right)
    figure.savefig("soft_margin.png")
