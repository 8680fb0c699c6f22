"""Everything that the author of a backend imports."""

from svmqp.formulations.one_sided import OneSided
from svmqp.formulations.program import Iterate, Program
from svmqp.solving.backend import Answer, Backend, Capabilities, Settings, Stop

__all__ = [
    "Answer",
    "Backend",
    "Capabilities",
    "Iterate",
    "OneSided",
    "Program",
    "Settings",
    "Stop",
]
