"""What the commands know of a data file once it is read."""

from dataclasses import dataclass
from typing import Any

from svmqp.modelling.leaves import Points
from svmqp.storage.encoding import Encoding
from svmqp.storage.model import Source


@dataclass(frozen=True, eq=False)
class Data:
    """A file's features, its labels and queries or None, and where in the file they were."""

    name: str
    points: Points
    y: Any
    source: Source
    task: str = "classification"
    queries: Any = None
    encoding: Encoding | None = None
    is_kernel: bool = False

    @property
    def is_raw(self) -> bool:
        """Whether it had text or missing cells, which shows that nobody has prepared it."""
        return self.encoding is not None and self.encoding.is_needed

    @property
    def label_column(self) -> str | None:
        """What a message calls the label's column, if there is one."""
        if self.source.label_position is None or self.y is None:
            return None
        return self.source.label_name or f"column {self.source.label_position + 1}"
