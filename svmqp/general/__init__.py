"""``solve_qp``: any convex QP on any backend, judged by its own residuals."""
