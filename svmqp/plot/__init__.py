"""Pictures of solutions, searches and QPs. Each draws on ``ax``, or new Axes, and returns them."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        'svmqp.plot needs matplotlib: run pip install ".[plot]" in the folder of svmqp, '
        "or pip install matplotlib"
    ) from error

from svmqp.plot.matrices import sparsity
from svmqp.plot.scores import heatmap
from svmqp.plot.solutions import boundary, path, tube

__all__ = ["boundary", "heatmap", "path", "sparsity", "tube"]
