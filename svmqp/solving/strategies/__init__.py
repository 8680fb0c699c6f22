"""The ways to choose which rows a backend sees. Each takes a ``Job`` and gives an ``Outcome``."""

from collections.abc import Callable, Mapping

from svmqp.solving.plan import Strategy
from svmqp.solving.strategies.band import Band
from svmqp.solving.strategies.decomposition import Decomposition
from svmqp.solving.strategies.job import Job, Outcome
from svmqp.solving.strategies.sample import solve_sample
from svmqp.solving.strategies.whole import solve_whole

STRATEGIES: Mapping[Strategy, Callable[[Job], Outcome]] = {
    Strategy.WHOLE: solve_whole,
    Strategy.DECOMPOSITION: lambda job: Decomposition(job).solve(),
    Strategy.BAND: lambda job: Band(job).solve(),
    Strategy.SAMPLE: solve_sample,
}
