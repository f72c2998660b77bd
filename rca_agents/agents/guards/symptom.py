"""Challenges a cause when something that it depends on went wrong no later than it did."""

from rca_agents.agents.facts import Facts
from rca_agents.agents.guards.verifier import ONSET_TOLERANCE
from rca_agents.schema.message import ProposedCause
from rca_agents.schema.record import Record


def challenges(cause: ProposedCause, record: Record, facts: Facts) -> list[str]:
    survey, own = facts.survey(record), facts.suspect(record, cause.component)
    if survey.verdict == "no_fault" or own in survey.suspects[: survey.causes]:
        return []
    onset = (own.onset if own else None) or cause.time
    below = facts.toolkit.topology.downstream(facts.toolkit.service_of(cause.component))
    for other in survey.suspects:
        if other is own or other.victim_of or (own and other.score < own.score):
            continue
        explains = own is not None and own.victim_of == other.component
        earlier = onset is None or (other.onset and other.onset <= onset + ONSET_TOLERANCE)
        if explains or (other.service in below and earlier):
            since = f" since {other.onset:%H:%M:%S}Z" if other.onset else ""
            return [
                f"{cause.component} may be a victim: it depends on {other.component}, "
                f"which has been abnormal{since} ({other.reason})."
            ]
    return []
