"""Each kind of kernel beside scikit-learn's, or beside its definition in SciPy's distances."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel, polynomial_kernel, rbf_kernel

import svmqp as sq

WEIGHTS = np.array([0.5, 0.1, 2.0, 1.0, 0.0, 0.3])


@dataclass(frozen=True)
class RationalQuadratic(sq.DistanceKernel):
    alpha: float

    def profile(self, distance):
        return (1 + distance / (2 * self.alpha)) ** -self.alpha


class Spherical(sq.DistanceKernel):
    """Semidefinite in up to three dimensions only."""

    def profile(self, distance):
        r = np.sqrt(distance)
        return np.where(r < 1, 1 - 1.5 * r + 0.5 * r**3, 0)


class Hyperbolic(sq.InnerProductKernel):
    """NumPy's cosh cannot be compiled."""

    def profile(self, product):
        return np.cosh(product / 4)


def spherical(A, B):
    r = cdist(A[:, :3], B[:, :3])
    return (1 - r) ** 2 * (2 + r) / 2 * (r < 1)


BUILT_IN = {
    "rbf": (sq.RBF(0.3), lambda A, B: rbf_kernel(A, B, gamma=0.3)),
    "polynomial": (sq.Polynomial(5, 0.1, 2), lambda A, B: polynomial_kernel(A, B, 5, 0.1, 2)),
    "a gamma each": (sq.RBF(WEIGHTS), lambda A, B: np.exp(-cdist(A, B, "sqeuclidean", w=WEIGHTS))),
    "laplacian": (sq.Laplacian(0.4), lambda A, B: laplacian_kernel(A, B, 0.4)),
    "chi2": (sq.ChiSquared(0.7), lambda A, B: chi2_kernel(A, B, gamma=0.7)),
    "matern 0.5": (sq.Matern(2, 0.5), gp.Matern(2, nu=0.5)),
    "matern 3.5": (sq.Matern(1 + WEIGHTS, 3.5), gp.Matern(1 + WEIGHTS, nu=3.5)),
    "matern 0.8": (sq.Matern(2, 0.8), gp.Matern(2, nu=0.8)),
    "matern inf": (sq.Matern(2, np.inf), gp.Matern(2, nu=np.inf)),
    "combined": (
        (2 * sq.RBF(0.3) + sq.RBF(3)).on([4, 0, 2]) * sq.Laplacian(WEIGHTS) + sq.Linear().on(-1),
        lambda A, B: (
            (2 * (near := rbf_kernel(A[:, [4, 0, 2]], B[:, [4, 0, 2]], 0.3)) + near**10)
            * np.exp(-cdist(A, B, "cityblock", w=WEIGHTS))
            + np.outer(A[:, 5], B[:, 5])
        ),
    ),
}
USERS = {
    "rational": (RationalQuadratic(0.7), gp.RationalQuadratic(alpha=0.7)),
    "spherical": (Spherical().on(slice(3)), spherical),
    "cosh": (Hyperbolic() + sq.RBF(1), lambda A, B: np.cosh(A @ B.T / 4) + rbf_kernel(A, B, 1)),
}
KERNELS = BUILT_IN | USERS


def histograms(rows, seed=0):
    """Six features that are not negative, and often zero."""
    random = np.random.default_rng(seed)
    return random.exponential(0.5, size=(rows, 6)) * (random.random((rows, 6)) < 0.7)
