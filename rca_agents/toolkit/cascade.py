"""Follows a fault back to the recorded change that began it.

A change is blamed for coming just before the first trouble, at a place from which the trouble could
spread as it did. Having come last counts for nothing.
"""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from rca_agents.schema.evidence import Change, Survey, Suspect
from rca_agents.schema.incident import Incident
from rca_agents.toolkit.audit import LONGEST_DELAY, REACTION, AuditTrail, describe, factor
from rca_agents.toolkit.observation import ABNORMAL, Observation, strongest_first
from rca_agents.toolkit.shifts import to_time
from rca_agents.toolkit.signals import Signals
from rca_agents.toolkit.topology import Topology

_USUAL_DELAY = timedelta(minutes=8)
_SAMPLING = timedelta(seconds=60)
"""A series stamped at the start of its interval shows an effect this long before its cause."""
_BLAME = 0.12
"""The fit from which a change is blamed."""
_UNHARMED = 0.25
"""The worth of a change to a service that itself shows nothing."""
_RELAYED = 0.35
"""The same for one that shows only what a troubled callee would pass on to it."""
_SLOW = 0.2
"""The worth of a change whose effect took far longer than is usual."""
_CLEAR = 0.7
_LATE = 0.3
"""The worth of a change made after a service, at least that clearly abnormal, had become so."""
_BOOKKEEPING = re.compile(
    r"(?<![a-z])(logs?|logging|trac(e|es|ing)|annotations?|labels?|owner)(?![a-z])"
)
"""Settings about what a service reports can hurt it, but seldom do."""
_REACTION = 0.3
_SHOWN_CHANGES = 50
_CHAIN = 20
_ASKS_FOR_A_CHANGE = re.compile(
    r"\b(which|what|the|a|any) (recent |config\w* )?(change|deploy\w*|release|rollout)\b", re.I
)


@dataclass(frozen=True)
class _Trouble:
    """What is abnormal in one service."""

    observations: list[Observation]

    @cached_property
    def onset(self) -> datetime:
        """Its second earliest, as one series may have been noisy. Metrics date it if they can,
        since sampled spans and logs place a change only roughly."""
        lasting = [o for o in self.observations if o.shift.shape == "sustained"]
        dating = [o for o in lasting if o.signal == "metrics"] or lasting or self.observations
        onsets = sorted(o.shift.onset or 0 for o in dating)
        return to_time(onsets[len(onsets) > 2])

    @property
    def began_busy(self) -> bool:
        """Whether more traffic was part of its trouble from the start, not a later retry storm."""
        first = (o for o in self.observations if to_time(o.shift.onset or 0) <= self.onset)
        return any(o.trait.family == "traffic" for o in first)

    @property
    def strength(self) -> float:
        return self.observations[0].strength

    @property
    def busier(self) -> bool:
        return any(o.trait.family == "traffic" for o in self.observations)


class Cascade:
    def __init__(
        self, trail: AuditTrail, signals: Signals, topology: Topology, incident: Incident
    ) -> None:
        self._trail, self._signals = trail, signals
        self._topology, self._incident = topology, incident

    def explain(self, survey: Survey) -> Survey:
        """The survey, with each suspect's reach, and the change behind its first cause."""
        troubles = self._troubles() if survey.verdict == "fault" else {}
        suspects = [self._with_reach(suspect, troubles) for suspect in survey.suspects]
        onset = (suspects[0].onset if troubles else None) or self._incident.start
        recent = self._trail.between(self._incident.start - LONGEST_DELAY, self._incident.end)
        nearest = set(sorted(recent, key=lambda c: abs(c.time - onset))[:_SHOWN_CHANGES])
        update: dict[str, object] = {"changes": tuple(c for c in recent if c in nearest)}
        asked = _ASKS_FOR_A_CHANGE.search(self._incident.question)
        if self._trail.exists:
            update["signals"] = (*survey.signals, "changes")
        if first := self._first_change(recent, troubles):
            chain = self._chain(first, recent, troubles)
            suspects, update["causes"] = self._blame(chain, suspects, survey.causes, troubles)
        elif troubles and asked and not self._trail.exists:
            missing = (*survey.missing, "changes (deploys, configuration edits, flags)")
            update |= {"verdict": "inconclusive", "missing": missing}
        return survey.model_copy(update=update | {"suspects": tuple(suspects)})

    def _troubles(self) -> dict[str, _Trouble]:
        topology, troubles = self._topology, {}
        for service in sorted({topology.service_of(name) for name in topology.names}):
            parts = () if topology.hosted(service) else (service, *topology.pods(service))
            seen = (o for part in parts for o in self._signals.own(part))
            found = [o for o in seen if o.harmful and o.shift.onset and o.strength >= ABNORMAL]
            if found:
                troubles[service] = _Trouble(strongest_first(found))
        return troubles

    def _with_reach(self, suspect: Suspect, troubles: dict[str, _Trouble]) -> Suspect:
        reach = reach_of(suspect.component, self._topology, suspect.kind == "load")
        reached = tuple(name for name in reach if name in troubles)
        return suspect.model_copy(update={"reach": tuple(reach), "reached": reached})

    def _first_change(self, recent: list[Change], troubles: dict[str, _Trouble]) -> Change | None:
        fits = {change: self._fit(change, troubles) for change in recent if troubles}
        best = max(fits, key=fits.__getitem__, default=None)
        if best is None or fits[best] < _BLAME:
            return None
        # A control loop may act before any trouble shows. Then something had set it off.
        while self._trail.is_reaction(best):
            near = self._related(self._trail.service(best))
            before = self._trail.between(best.time - REACTION, best.time - timedelta.resolution)
            triggers = [c for c in before if self._trail.service(c) in near or not self._graph]
            if not triggers:
                break
            best = max(triggers, key=lambda change: (_weight(change), change.time))
        return best

    @property
    def _graph(self) -> bool:
        return bool(self._topology.calls)

    def _related(self, service: str) -> set[str]:
        return {service, *self._topology.upstream(service), *self._topology.downstream(service)}

    def _explained(self, service: str, troubles: dict[str, _Trouble]) -> set[str]:
        """The troubled services that a change here can account for: its callers, the callees that
        it keeps busier, and their callers in turn."""
        if not self._graph:
            return set(troubles)
        topology = self._topology
        loaded = [n for n in topology.downstream(service) if n in troubles and troubles[n].busier]
        reach = {n for hit in (service, *loaded) for n in (hit, *reach_of(hit, topology))}
        return reach & troubles.keys()

    def _fit(self, change: Change, troubles: dict[str, _Trouble]) -> float:
        service = self._trail.service(change)
        explained = self._explained(service, troubles)
        total = sum(trouble.strength for trouble in troubles.values())
        # What was already wrong before the change is not its doing.
        after = [n for n in explained if troubles[n].onset >= change.time - _SAMPLING]
        if not after:
            return 0.0
        share = sum(troubles[name].strength for name in after) / total
        own = troubles[service] if service in after else None
        first = min(troubles[name].onset for name in after)
        delay = (own.onset if own else first) - change.time
        timing = math.exp(-(max(delay / _USUAL_DELAY, 0) ** 2))
        clear = _CLEAR * max(trouble.strength for trouble in troubles.values())
        began = min(t.onset for t in troubles.values() if t.strength >= clear)
        timing = max(timing, _SLOW) * (_LATE if change.time > began else 1)
        place = (
            _UNHARMED if service not in troubles and self._may_be_silent(service, troubles) else 0
        )
        if own:
            # What went wrong below, no later, is its doing only if it sent more load there.
            below = (troubles.get(name) for name in self._topology.downstream(service))
            early = [t for t in below if t and t.onset <= own.onset and t.strength >= clear]
            place = 1.0 if all(trouble.began_busy for trouble in early) else _RELAYED
        reaction = _REACTION if self._trail.is_reaction(change) else 1
        return share * timing * place * _weight(change) * reaction

    def _may_be_silent(self, service: str, troubles: dict[str, _Trouble]) -> bool:
        """A healthy service is innocent, unless nothing measures it or its callees got busier."""
        loaded = (troubles.get(callee) for callee in self._topology.callees(service))
        return not self._signals.of(service) or any(t and t.began_busy for t in loaded)

    def _chain(
        self, first: Change, recent: list[Change], troubles: dict[str, _Trouble]
    ) -> tuple[Change, ...]:
        """The first change, then what control loops did about it: the first action of each kind."""
        origin = self._trail.service(first)
        near = {n for name in (origin, *troubles) for n in self._related(name)}
        followers: dict[tuple[str, str], Change] = {}
        for change in recent:
            touches = self._trail.service(change) in near or not self._graph
            if change.time > first.time and touches and self._trail.is_reaction(change):
                followers.setdefault((change.component, change.field), change)
        return (first, *followers.values())[:_CHAIN]

    def _blame(
        self,
        chain: tuple[Change, ...],
        suspects: list[Suspect],
        causes: int,
        troubles: dict[str, _Trouble],
    ) -> tuple[list[Suspect], int]:
        first, service = chain[0], self._trail.service(chain[0])
        own = next((s for s in suspects if s.service == service and service in troubles), None)
        effect = own or suspects[0]
        changed = {self._trail.service(change) for change in chain}
        explained = self._explained(service, troubles) | changed
        reach = sorted({*reach_of(service, self._topology), *explained} - {service})
        where = "" if own else f"in {effect.component}, "
        cause = effect.model_copy(
            update={
                "component": own.component if own else first.component,
                "service": service,
                "kind": "change",
                "reason": f"{describe(first)}. Then {where}{_lower(effect.reason)}",
                "score": suspects[0].score,
                "onset": first.time if first.time >= self._incident.start else effect.onset,
                "victim_of": None,
                "chain": chain,
                "reach": tuple(reach),
                "reached": tuple(name for name in reach if name in troubles),
            }
        )
        rest = []
        for suspect in (s for s in suspects if s is not own):
            # Control loops spread trouble sideways, so all that began after the change is its own,
            # unless it lies apart in the graph.
            hosted = self._topology.hosted(suspect.component)
            services = {self._topology.service_of(pod) for pod in hosted} or {suspect.service}
            linked = any(self._related(name) & explained for name in services & troubles.keys())
            later = suspect.onset is None or suspect.onset >= first.time - _SAMPLING
            caught = suspect.victim_of == effect.component or (
                later and (linked or not self._graph)
            )
            rest.append(suspect.model_copy(update={"victim_of": cause.component} if caught else {}))
        standing = {s.component for s in suspects[:causes]}
        apart = [s for s in rest if s.component in standing and s.victim_of is None]
        return [cause, *apart, *(s for s in rest if s not in apart)], 1 + len(apart)


def reach_of(component: str, topology: Topology, load: bool = False) -> list[str]:
    """Where the call graph carries a fault: up to callers, and extra load down to callees."""
    hosted = {topology.service_of(pod) for pod in topology.hosted(component)}
    reach = set(hosted)
    for service in hosted or {topology.service_of(component)}:
        reach |= topology.upstream(service).keys()
        reach |= topology.downstream(service).keys() if load else set()
    return sorted(reach)


def _weight(change: Change) -> float:
    """A number that was nudged is a poor suspect; one that was halved or doubled is a full one."""
    doublings = factor(change.old, change.new)
    size = 0.8 if doublings is None else min(1.0, max(0.15, abs(doublings) / 1.5))
    return size * (0.3 if _BOOKKEEPING.search(change.field.lower()) else 1)


def _lower(sentence: str) -> str:
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]
