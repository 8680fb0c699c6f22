"""Singular and degenerate QPs, built around a point that meets their KKT conditions."""

import numpy as np

import svmqp as sq

_ROUNDING = 1e-11


def planted_qp(seed: int) -> tuple[sq.QP, float, float]:
    """A QP, its optimal value, and the error that rounding may leave in a value near it."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 50))
    height, rank = int(rng.integers(0, 40)), int(rng.integers(0, size + 1) * rng.random())
    root = rng.normal(size=(rank, size))
    A = rng.normal(size=(height, size)) * (rng.random((height, size)) < rng.choice([0.2, 0.5, 1]))
    if height > 2 and rng.random() < 0.5:
        A[-1] = A[0] + rng.choice([0, 1]) * A[1]
    x = rng.normal(size=size) * (rng.random(size) < rng.choice([0.5, 1])) * 10 ** rng.uniform(-2, 5)
    force = 10 ** rng.uniform(-2, 4)

    def sides(values: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sides at or near the values, and multipliers of which some active ones are zero."""
        shape = 2, len(values)
        room = rng.choice([0, 0, 1, 1e6, np.inf], shape) * rng.uniform(0.1, 1, shape)
        room[:, rng.random(len(values)) >= share] = np.inf
        pushes = force * rng.random(shape) * (room == 0) * (rng.random(shape) < 0.7)
        return values - room[0], values + room[1], pushes[1] - pushes[0]

    (l, u, y), (lb, ub, z) = sides(A @ x, 1.0), sides(x, rng.choice([0, 0.5, 1]))
    P = root.T @ root
    q = -(P @ x + A.T @ y + z)
    spread = rng.choice([0, 0, 1, 3])
    d, e, cost = (10.0 ** rng.uniform(-spread, spread, shape) for shape in (size, height, None))
    qp = sq.QP(
        cost * P * np.outer(d, d), cost * q * d, A * np.outer(e, d), l * e, u * e, lb / d, ub / d
    )
    length = np.abs(x) if x.any() else np.ones(size)
    terms = cost * float(length @ (np.abs(q) + np.abs(P) @ length))
    return qp, qp.objective(x / d), _ROUNDING * terms
