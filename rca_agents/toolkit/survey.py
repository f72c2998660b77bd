"""The survey: every component measured, causes told from victims, and a verdict."""

from rca_agents.schema.evidence import Survey, Suspect
from rca_agents.schema.incident import Incident
from rca_agents.schema.vocabulary import Verdict
from rca_agents.toolkit.blame import Judged, judge
from rca_agents.toolkit.candidates import candidates
from rca_agents.toolkit.observation import Observation
from rca_agents.toolkit.reasons import best_fit, describe
from rca_agents.toolkit.shifts import to_time
from rca_agents.toolkit.signals import MEASURED, Signals
from rca_agents.toolkit.symptom import complaint_of
from rca_agents.toolkit.topology import Topology

FAULT = 0.45
"""The score from which a suspect is a fault."""
_SUSPECTS = 20
_READINGS = 4


def survey(signals: Signals, topology: Topology, incident: Incident) -> Survey:
    complaint = complaint_of(incident, topology)
    judged = judge(candidates(signals, topology), topology, complaint)
    suspects = [_suspect(entry, topology, incident) for entry in judged[:_SUSPECTS]]
    causes = sum(s.score >= FAULT and s.victim_of is None for s in suspects)
    coverage = {signal: source.coverage() for signal, source in signals.sources.items()}
    present = tuple(signal for signal, (inside, _) in coverage.items() if inside)
    verdict: Verdict = "fault" if causes else "no_fault" if present else "inconclusive"
    return Survey(
        verdict=verdict,
        suspects=tuple(suspects),
        causes=causes,
        signals=present,
        calls=tuple(topology.calls),
        missing=tuple(f"{s} in the window" for s in MEASURED if s not in present),
        notes=tuple(note for source in signals.sources.values() for note in source.notes),
    )


def _suspect(entry: Judged, topology: Topology, incident: Incident) -> Suspect:
    candidate = entry.candidate
    name = candidate.component
    level = "node" if topology.hosted(name) else "container"
    database = any(o.trait.family == "database" for o in candidate.evidence)
    return Suspect(
        component=name,
        service=topology.service_of(name),
        kind=candidate.kind,
        reason=describe(candidate.lead),
        offered_reason=best_fit(
            incident.reasons, candidate.kind, candidate.concurrent, level, database
        ),
        score=round(entry.score, 3),
        onset=None if candidate.onset is None else to_time(candidate.onset).replace(microsecond=0),
        readings=tuple(o.reading() for o in _varied(candidate.lead, candidate.concurrent)),
        victim_of=entry.victim_of,
    )


def _varied(lead: Observation, evidence: list[Observation]) -> list[Observation]:
    """The lead, then the strongest of each other signal and family."""
    picked = {(lead.signal, lead.trait.family): lead}
    for observation in evidence:
        picked.setdefault((observation.signal, observation.trait.family), observation)
    return list(picked.values())[:_READINGS]
