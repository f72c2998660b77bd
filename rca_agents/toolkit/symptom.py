"""Where the trouble was noticed, as the incident or its question says."""

from dataclasses import dataclass

from rca_agents.schema.incident import Incident
from rca_agents.schema.vocabulary import Family
from rca_agents.toolkit.topology import Topology
from rca_agents.toolkit.traits import has, trait_of, words

_COMPLAINTS: dict[Family, str] = {
    "latency": r"latency|slow\w*|delay\w*|lag\w*|response times?|p \d\d",
    "errors": r"availability|unavailable|errors?|fail\w*|5 xx|5\d\d s?|success\w*",
}


@dataclass(frozen=True)
class Complaint:
    component: str
    family: Family | None


def complaint_of(incident: Incident, topology: Topology) -> Complaint | None:
    if incident.symptom:
        component = topology.resolve(incident.symptom.component)
        metric = incident.symptom.metric
        family = trait_of(metric).family if metric else None
        return Complaint(component, None if family == "other" else family) if component else None
    named = topology.named_in(incident.question)
    if not named:
        return None
    rest = words(incident.question.replace(named[0], " "))
    families = [family for family, pattern in _COMPLAINTS.items() if has(rest, pattern)]
    return Complaint(named[0], families[0] if len(families) == 1 else None)
