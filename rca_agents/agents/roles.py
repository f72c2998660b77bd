"""The two roles. A model and the statistical code implement each, on the same graph."""

from typing import Protocol, runtime_checkable

from rca_agents.schema.event import Coded, Concluded, Instructed, Stopped, Summarised
from rca_agents.schema.record import Record


class Controller(Protocol):
    def decide(self, record: Record) -> Instructed | Concluded | Stopped: ...


class Executor(Protocol):
    def write(self, record: Record, task: int) -> Coded: ...


@runtime_checkable
class Summariser(Protocol):
    """An executor that can put a result in words, for the protocols that ask for that."""

    def summarise(self, record: Record, task: int) -> Summarised: ...
