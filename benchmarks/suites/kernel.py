"""RBF classification against oneDAL and LIBSVM."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.contenders import kernel_of, kernel_peers, race
from benchmarks.corpus import images
from benchmarks.data import Data, Dataset, Shape
from benchmarks.harness import Bench, Contender, Race
from benchmarks.judge import Floats, Trial
from benchmarks.tables import Mean, table
from benchmarks.timing import Run
from svmqp.kernels.products import KernelProducts

FLOOR_NOTE = "The floor is one product of the n × support kernel matrix with a vector."


def cases(data: Data) -> Iterator[tuple[str, Trial]]:
    """Eight public sets and two wide dense ones, each with its C and γ."""
    for (name, X, y), C, gamma in [
        (data.public("spambase", standardised=True), 10, 1 / 57),
        (data.public("phishing"), 10, 0.05),
        (data.public("magic04", standardised=True), 10, 0.1),
        (data.public("a9a"), 1, 0.05),
        (data.public("ijcnn1"), 32, 2),
        (data.public("w8a"), 8, 0.03),
        (data.public("cod-rna.std"), 10, 0.125),
        (data.public("cocoa_small_train"), 10, 1),
        (_odd_and_even_digits(data), 10, 0.02),
        (data.generated(Shape(10_000, 800)), 10, 1 / 800),
    ]:
        yield f"{name}, C = {C}, γ = {gamma:.3g}", Trial(X, y, kernel="rbf", gamma=gamma, C=C)


def _odd_and_even_digits(data: Data) -> Dataset:
    name, X, y = images(8000, classes=2)(data)
    return Dataset(name, X, 2.0 * y - 1)


def run(bench: Bench) -> Iterator[str]:
    """The table of kernel classification."""
    races = [race_with_floor(bench, case, trial, 75, 1.5) for case, trial in cases(bench.data)]
    yield table("RBF classification", FLOOR_NOTE, races, Mean(4, "oneDAL"), Mean(6, "LIBSVM"))


def race_with_floor(bench: Bench, case: str, trial: Trial, cap: float, target: float = 1) -> Race:
    """Race the kernel peers, and give our time as a multiple of the floor too."""
    result = race(bench, case, trial, kernel_peers(trial), cap=cap, target=target)
    if result.ours and result.ours.finished:
        beta = result.ours.timing.answer.beta
        floor = bench.race(case, Contender("floor", "svmqp", partial(_product, trial, beta))).ours
        result.extras["support"] = f"{np.count_nonzero(beta):,}"
        if floor and floor.finished:
            result.extras["floors"] = f"{result.ours.timing.seconds / floor.timing.seconds:.1f}"
    return result


def _product(trial: Trial, beta: Floats) -> Run:
    products, support = KernelProducts(kernel_of(trial), trial.X, trial.X), beta.nonzero()[0]
    return Run(partial(products.times, np.arange(len(beta)), support, beta[support]))
