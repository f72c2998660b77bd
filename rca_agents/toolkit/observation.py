"""A measured series: a reading, with what the diagnosis needs to know about it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rca_agents.schema.evidence import Reading
from rca_agents.schema.vocabulary import Signal
from rca_agents.toolkit.shifts import Shift, Times, Values, to_time
from rca_agents.toolkit.traits import Trait

ABNORMAL = 0.3
"""The score from which a series counts as abnormal."""
_HARMLESS_WEIGHT = 0.25
"""A fall in latency or in load is worth showing, but stays below `ABNORMAL`."""
_SHAPES = {
    "sustained": "",
    "spike": ", briefly",
    "ongoing": ", before the window",
    "periodic": ", as it does at regular times",
}


@dataclass(frozen=True)
class Observation:
    component: str
    signal: Signal
    name: str
    trait: Trait
    shift: Shift
    size: float
    """From 0 to 1: how large the change is, however sure."""
    points: Callable[[], tuple[Times, Values]] = field(compare=False, repr=False)
    unit: str = ""
    peer: str | None = None
    """The other component that the series is about: a caller, a callee, one that a log names."""
    detail: str = ""
    """What the name does not say, such as the text of a log template."""

    @property
    def harmful(self) -> bool:
        sign = {"up": 1, "down": -1, "flat": 0}[self.shift.direction]
        return sign != 0 and sign != -self.trait.harmful

    @property
    def score(self) -> float:
        return self.shift.confidence * self.size * (1 if self.harmful else _HARMLESS_WEIGHT)

    @property
    def strength(self) -> float:
        """How strongly it points to a fault."""
        return self.score * self.trait.weight

    @property
    def movement(self) -> str:
        """Such as "rose from 4% to 97%"."""
        shift = self.shift
        value = quantity(shift.value, self.unit)
        if shift.direction == "flat" or shift.baseline is None:
            return f"stayed near {value}"
        verb = {"up": "rose", "down": "fell"}[shift.direction]
        text = f"{verb} from {quantity(shift.baseline, self.unit)} to {value}"
        if self.unit == "ms" and shift.share <= 0.5:
            text += f" in {shift.share:.0%} of calls"
        return text + _SHAPES[shift.shape]

    def reading(self) -> Reading:
        shift = self.shift
        return Reading(
            component=self.component,
            signal=self.signal,
            name=self.name,
            family=self.trait.family,
            direction=shift.direction,
            baseline=None if shift.baseline is None else _rounded(shift.baseline),
            value=_rounded(shift.value),
            unit=self.unit,
            onset=None if shift.onset is None else to_time(shift.onset).replace(microsecond=0),
            score=round(self.score, 3),
            text=f"{self.name} {self.movement}" + (f": {self.detail}" if self.detail else ""),
        )


def _rounded(value: float) -> float:
    return float(f"{value:.4g}") if abs(value) < 1e4 else float(round(value))


def quantity(value: float, unit: str = "") -> str:
    """With the digits that a reading keeps, so that what is printed can be claimed."""
    number = f"{_rounded(value):.15g}"
    return f"{number} {unit}" if unit.isalpha() else number + unit


def strongest_first(observations: list[Observation]) -> list[Observation]:
    return sorted(observations, key=lambda o: (-o.strength, o.component, o.signal, o.name))
