"""Puts a proposed answer before every guard that is switched on."""

from collections.abc import Iterator

from rca_agents.agents.facts import Facts
from rca_agents.agents.guards import coverage, form, symptom, timing, verifier
from rca_agents.schema.event import Challenge, Concluded, Reviewed, Stopped
from rca_agents.schema.evidence import Evidence
from rca_agents.schema.message import Conclusion
from rca_agents.schema.record import Record


def review(record: Record, facts: Facts) -> Reviewed:
    """Statistical answers have their claims measured again too, but nobody to go back to."""
    concluded = record.all(Concluded)[-1]
    conclusion = concluded.conclusion
    evidence = tuple(verifier.evidence_for(cause, record, facts) for cause in conclusion.causes)
    if concluded.by != "model":
        return Reviewed(evidence=evidence, accepted=True)
    challenges = tuple(_challenges(conclusion, evidence, record, facts))
    earlier = record.turn.all(Reviewed)
    # The order of onsets is a heuristic: a controller that has heard it once may overrule it.
    heard = {c for r in earlier for c in r.challenges if c.guard == "symptom"}
    exhausted = len(earlier) >= record.started.settings.guards.max_returns
    accepted = set(challenges) <= heard or exhausted or record.turn.last(Stopped) is not None
    return Reviewed(evidence=evidence, challenges=challenges, accepted=accepted)


def _challenges(
    conclusion: Conclusion, evidence: tuple[tuple[Evidence, ...], ...], record: Record, facts: Facts
) -> Iterator[Challenge]:
    incident, on = record.started.incident, record.started.settings.guards
    if on.answer:
        for text in form.challenges(conclusion, incident, facts):
            yield Challenge(guard="answer", text=text)
    for cause, of_cause in zip(conclusion.causes, evidence, strict=True):
        if on.verifier:
            for text in verifier.challenges(cause, of_cause):
                yield Challenge(guard="verifier", text=text)
        if on.symptom:
            for text in symptom.challenges(cause, record, facts):
                yield Challenge(guard="symptom", text=text)
        if on.time:
            for text in timing.challenges(cause, incident, facts):
                yield Challenge(guard="time", text=text)
    if on.coverage:
        for text in coverage.challenges(conclusion, evidence, record, facts):
            yield Challenge(guard="coverage", text=text)
