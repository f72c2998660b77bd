"""Findings as compact text, for models and for people. Imports nothing heavy."""

from collections.abc import Iterable

from rca_agents.schema.evidence import Reading, Survey, Suspect

_FULL_CARDS = 5
_BRIEF_CARDS = 7
_ROOM = 5_000
"""Characters: about 1,450 tokens, whatever the size of the system."""
_DETAIL = 110


def line(reading: Reading, owner: str) -> str:
    """With all that a claim needs. The component is named only if it is not `owner`."""
    where = "" if reading.component == owner else f"{reading.component} "
    baseline = "?" if reading.baseline is None else f"{reading.baseline:.15g}"
    text = f"{where}{reading.signal} `{reading.name}` {reading.direction} "
    text += f"{baseline} -> {reading.value:.15g} {reading.unit}".rstrip()
    if reading.onset:
        text += f" at {reading.onset:%Y-%m-%dT%H:%M:%SZ}"
    detail = reading.text.removeprefix(reading.name).partition("; ")[2]
    return printable(f"{text} ({detail[:_DETAIL]})" if detail else text)


def printable(text: str) -> str:
    """Names and log lines come from outside, and may hold line breaks or escape codes."""
    return "".join(character if character.isprintable() else " " for character in text)


def cards(survey: Survey) -> str:
    """One card for each suspect. The last ones are cut short, or left out, to fit."""
    verdict: str = survey.verdict
    if verdict == "fault":
        verdict += f", with {survey.causes} cause{'s' * (survey.causes != 1)}"
    elif survey.suspects:
        verdict += "; the suspects are only the least usual components"
    head = [f"Verdict: {verdict}. Signals: {', '.join(survey.signals) or 'none'}."]
    head += [f"Missing: {printable(text)}" for text in survey.missing]
    head += [f"Note: {printable(text)}" for text in survey.notes]
    shown: list[list[str]] = []
    room = _ROOM - _length(head)
    for rank, suspect in enumerate(survey.suspects[: _FULL_CARDS + _BRIEF_CARDS], 1):
        card = _card(rank, suspect, brief=rank > _FULL_CARDS or survey.verdict == "no_fault")
        room -= _length(card)
        if room < 0 and shown:
            break
        shown.append(card)
    rest = len(survey.suspects) - len(shown)
    tail = [f"And {rest} weaker."] if rest else []
    return "\n".join([*head, *(text for card in shown for text in card), *tail])


def _length(lines: Iterable[str]) -> int:
    return sum(len(text) + 1 for text in lines)


def _card(rank: int, suspect: Suspect, brief: bool) -> list[str]:
    title = f"{rank}. {suspect.component}: {suspect.kind}, score {suspect.score:.2f}"
    if suspect.victim_of:
        title += f", victim of {suspect.victim_of}"
    elif suspect.offered_reason:
        title += f', fits "{suspect.offered_reason}"'
    if suspect.onset and not brief:
        title += f", onset {suspect.onset:%Y-%m-%dT%H:%M:%SZ}"
    readings = suspect.readings[: 1 if brief else None]
    chain = [
        f"  change {c.time:%H:%M:%SZ} {c.component} {c.field}: {c.old} -> {c.new}"
        for c in suspect.chain[: 1 if brief else 4]
    ]
    lines = [f"  {line(reading, suspect.component)}" for reading in readings]
    return [printable(text) for text in (title, *chain, *lines)]
