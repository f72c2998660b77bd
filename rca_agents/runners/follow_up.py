"""What can be understood of a follow-up question without a model."""

import re
from collections.abc import Iterable

from rca_agents.errors import InputError
from rca_agents.schema.incident import Incident
from rca_agents.telemetry.times import parse_duration

_MOVE = re.compile(
    r"\b(?:look|check|try|go|move|start)\b.*?\b(half an?|an?|one|two|three|\d+(?:\.\d+)?) ?"
    r"(days?|d|hours?|hrs?|h|minutes?|mins?|m) (earlier|back|before|later)\b"
)
_NUMBERS = {"half a": 0.5, "half an": 0.5, "a": 1, "an": 1, "one": 1, "two": 2, "three": 3}
_DATABASE = re.compile(r"db\b|db\d|sql|database|postgres|mongo|maria|oracle|cassandra")


def follow_up(incident: Incident, question: str) -> Incident:
    """The next question. "Look an hour earlier" widens the window by that much."""
    start, end = incident.start, incident.end
    if move := _MOVE.search(question.lower()):
        count, unit, way = move.groups()
        size = parse_duration(f"{_NUMBERS.get(count, count)}{unit[0]}")
        try:
            start, end = (start, end + size) if way == "later" else (start - size, end)
        except OverflowError as error:
            raise InputError(f"{move[0]!r} leaves the calendar. Move by less.") from error
    return incident.model_copy(update={"question": question, "start": start, "end": end})


def components_named(question: str, names: Iterable[str]) -> list[str]:
    """The components that the question's words fit best."""
    words = set(_words(question))
    names = sorted(names)
    fits = {name: len(words.intersection(_words(name))) for name in names}
    best = max(fits.values(), default=0)
    if best:
        return sorted((name for name in names if fits[name] == best), key=len)
    if words & {"database", "databases", "db"}:
        return [name for name in names if _DATABASE.search(name.lower())]
    return []


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", text.lower()) if word != "service"]
