"""A change in a series, and the arithmetic that all detectors share. Times are microseconds."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from math import log
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rca_agents.analysis.parameters import CHANCE_NATS, SURE_NATS
from rca_agents.schema.vocabulary import Direction

Times = NDArray[np.int64]
Values = NDArray[np.float64]
Marks = NDArray[np.bool_]

SECOND = 1_000_000
MINUTE = 60 * SECOND
DAY = 24 * 60 * MINUTE
CERTAIN = 50.0
"""The surprise of a plain fact."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def to_time(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(micros))


class Window(NamedTuple):
    start: int
    end: int

    def bounds(self, times: Times) -> tuple[int, int]:
        """The slice of sorted times that lies in the window."""
        return int(times.searchsorted(self.start)), int(times.searchsorted(self.end, "right"))


class Coverage(IntEnum):
    """How much a signal can say about the window."""

    QUIET = 0
    """Nothing in the window, which is no surprise for a signal so sparse."""
    LOST = 1
    """Nothing in the window, though it is recorded at other times."""
    SCANT = 2
    """No history, and too little in the window to show a change."""
    NO_HISTORY = 3
    WITH_HISTORY = 4


@dataclass(frozen=True)
class Shift:
    direction: Direction
    baseline: float | None
    value: float
    surprise: float = 0.0
    """How unlike the baseline the change is, whatever its size: about -ln of its chance."""
    onset: int | None = None
    until: int | None = None
    shape: Literal["sustained", "spike", "ongoing", "periodic", "recovery"] = "sustained"
    """An ongoing change had begun before the window."""
    share: float = 1.0
    """Of the events between onset and end, the share that was affected."""
    events: int = 0
    """How many there were."""
    worth: float = 1.0
    """Less than 1 for a shape that is seldom a fault's."""
    among: int = 1
    """How many such series were looked at."""
    step: int = 0
    """The time between samples, which is how finely the onset is known."""

    @property
    def confidence(self) -> float:
        """From 0 to 1: how far the surprise exceeds what chance gives among so many series."""
        chance = max(CHANCE_NATS, log(self.among or 1))
        return self.worth * ramp(self.surprise - chance, 0, SURE_NATS)

    @property
    def change(self) -> float:
        return abs(self.value - (self.baseline or 0.0))


def median(values: Values) -> float:
    """Five times faster than numpy's on the short arrays that make up most calls."""
    ordered = values.copy()
    ordered.sort()
    return float(ordered.item((len(ordered) - 1) // 2) + ordered.item(len(ordered) // 2)) / 2


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, so that no result hangs on one side of a threshold."""
    return min(1.0, max(0.0, (value - low) / (high - low)))


def saturate(change: float, half: float) -> float:
    """From 0 to 1, and one half where the change equals `half`."""
    return change / (change + half) if change > 0 else 0.0


def best_stretch(gains: Values) -> tuple[int, int]:
    """The slice with the largest sum."""
    sums = np.concatenate(([0.0], gains.cumsum()))
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    return stop - int(sums[stop::-1].argmin()), stop
