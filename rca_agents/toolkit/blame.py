"""Cause against symptom: which candidate explains which, and how they rank."""

from dataclasses import dataclass

from rca_agents.toolkit.candidates import Candidate, together
from rca_agents.toolkit.observation import ABNORMAL
from rca_agents.toolkit.symptom import Complaint
from rca_agents.toolkit.topology import Topology

_VICTIM = 0.4
_OFF_PATH = 0.7
"""The worth of a candidate that the symptom's component does not depend on."""
_COMPARABLE = 0.6
"""A cause is at least this share as abnormal as what it explains."""


@dataclass(frozen=True)
class Judged:
    candidate: Candidate
    score: float
    victim_of: str | None


def judge(found: list[Candidate], topology: Topology, complaint: Complaint | None) -> list[Judged]:
    """The likeliest cause first."""
    found = sorted(found, key=lambda c: (-c.score, c.component))
    notable = [c for c in found if c.score >= ABNORMAL / 2]
    culprit: dict[str, str] = {}
    for victim in notable:
        for cause in notable:
            unrelated = _origin(cause.component, culprit) != victim.component
            if unrelated and _explains(cause, victim, topology):
                culprit[victim.component] = cause.component
                break
    judged = []
    for candidate in found:
        name = candidate.component
        score = candidate.score * _relevance(candidate, topology, complaint)
        origin = _origin(name, culprit)
        if origin != name:
            judged.append(Judged(candidate, score * _VICTIM, origin))
        else:
            judged.append(Judged(candidate, score, None))
    return sorted(judged, key=lambda j: -j.score)


def _origin(name: str, culprit: dict[str, str]) -> str:
    while name in culprit:
        name = culprit[name]
    return name


def _relevance(candidate: Candidate, topology: Topology, complaint: Complaint | None) -> float:
    if complaint is None or not topology.callees(complaint.component):
        return 1.0
    path = {topology.service_of(complaint.component), *topology.downstream(complaint.component)}
    names = [candidate.component, *topology.hosted(candidate.component)]
    return 1.0 if any(topology.service_of(name) in path for name in names) else _OFF_PATH


def _explains(cause: Candidate, victim: Candidate, topology: Topology) -> bool:
    if not together(cause.lead, victim.lead) or cause.score < _COMPARABLE * victim.score:
        return False
    if victim.own >= _COMPARABLE * victim.score:
        return False
    below = topology.downstream(victim.component)
    names = [cause.component, *topology.hosted(cause.component)]
    return any(topology.service_of(name) in below for name in names)
