"""svmqp's own solvers, in NumPy, SciPy and Numba."""

from svmqp.backend import Answer, Backend, Capabilities, Program, Settings

from .interior import interior_point


class NativeBackend(Backend):
    """Picks an algorithm by the shape of each QP."""

    name, package = "native", "svmqp"
    capabilities = Capabilities(time_limit=True, warm_start=True, working_rows=400)

    def solve(self, program: Program, settings: Settings) -> Answer:
        return interior_point(program, settings)
