"""The folder's other two-class files, such as a user's own, with scikit-learn's default SVC."""

from collections.abc import Iterator

from benchmarks.contenders import kernel_peers, race
from benchmarks.data import PUBLIC
from benchmarks.harness import Bench
from benchmarks.judge import Trial
from benchmarks.tables import Mean, table


def run(bench: Bench) -> Iterator[str]:
    """The table of the files that no other suite names."""
    races, left_out = [], []
    for source in sorted(bench.data.files.keys() - PUBLIC.keys()):
        if source.endswith(".t"):  # LIBSVM's name for a test set.
            continue
        try:
            name, X, y = bench.data.two_class_file(source)
        except ValueError:
            left_out.append(f"`{source}`")
            continue
        variance = (X * X).mean() - X.mean() ** 2
        trial = Trial(X, y, kernel="rbf", gamma=1 / (X.shape[1] * variance) if variance else 1.0)
        races.append(race(bench, name, trial, kernel_peers(trial), cap=10))
    note = 'RBF with C = 1 and `gamma="scale"`, on the data as it is.'
    note += f" Not two-class svmlight data: {', '.join(left_out)}." if left_out else ""
    yield table("Other files in the folder", note, races, Mean())
