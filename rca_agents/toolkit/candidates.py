"""From observations to candidates: what is wrong with each component, taken by itself."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from rca_agents.schema.vocabulary import Kind
from rca_agents.toolkit.observation import ABNORMAL, Observation, strongest_first
from rca_agents.toolkit.shifts import MINUTE
from rca_agents.toolkit.signals import Signals
from rca_agents.toolkit.spans import GAP
from rca_agents.toolkit.topology import Topology

_OUTSIDE_ALONE = 0.75
"""Latency or errors with nothing abnormal inside are a weaker case."""
_UNFELT = 0.8
"""So is something abnormal inside that no caller felt."""
_SECOND_SIGN = 0.25
"""How much of the remaining doubt a second, different sign removes."""
_SAME_TIME = 2 * MINUTE
"""Changes this far apart may still be one fault, seen through different sampling."""
_MOST = 0.7
"""When this share of a service's pods, or of a node's, has one fault, it is theirs in common."""


@dataclass(frozen=True)
class Candidate:
    component: str
    evidence: tuple[Observation, ...]
    """The harmful changes, the strongest first."""
    members: tuple[str, ...] = ()
    """The pods that were rolled up into it."""

    @cached_property
    def lead(self) -> Observation:
        """The observation that says most about the kind of fault."""
        return max(self.evidence, key=lambda o: o.strength * (1 if o.trait.inside else 0.6))

    @cached_property
    def concurrent(self) -> list[Observation]:
        return [o for o in self.evidence if together(o, self.lead)]

    @property
    def kind(self) -> Kind:
        return self.lead.trait.kind

    @cached_property
    def inside(self) -> float:
        signs: dict[str, float] = {}
        for o in self.concurrent:
            if o.trait.inside:
                signs.setdefault(f"{o.signal} {o.trait.family}", o.strength)
        first, second, *_ = [*signs.values(), 0.0, 0.0]
        return first + (1 - first) * _SECOND_SIGN * second

    @cached_property
    def own(self) -> float:
        """The part of `inside` that no callee can have caused."""
        mine = (o for o in self.evidence if o.trait.inside and not o.trait.relayed)
        return max((o.strength for o in mine), default=0.0)

    @cached_property
    def outside(self) -> float:
        return max((o.strength for o in self.concurrent if not o.trait.inside), default=0.0)

    @cached_property
    def score(self) -> float:
        felt = _UNFELT + (1 - _UNFELT) * self.outside
        return max(self.inside * felt, self.outside * _OUTSIDE_ALONE)

    @cached_property
    def onset(self) -> int | None:
        """The lead's, made finer by events just before it: metrics are sampled late."""
        first = self.lead.shift.onset
        if first is None:
            return None
        events = [
            o.shift.onset
            for o in self.concurrent
            if o.signal != "metrics" and o.score >= 2 * ABNORMAL and o.shift.onset is not None
        ]
        return min([first, *(onset for onset in events if first - MINUTE < onset)])


def together(one: Observation, other: Observation) -> bool:
    """Whether two changes overlap in time, or nearly."""
    a, b = one.shift, other.shift
    if a.onset is None or b.onset is None or a.until is None or b.until is None:
        return True
    return a.onset <= b.until + _SAME_TIME and b.onset <= a.until + _SAME_TIME


def candidates(signals: Signals, topology: Topology) -> list[Candidate]:
    observed = {name: signals.own(name) for name in topology.names}
    for service in topology.names:
        if len(pods := topology.pods(service)) == 1:
            observed[pods[0]] = observed[pods[0]] + observed.pop(service)
    blame = _network_blame(observed, topology)
    found = {}
    for name, observations in observed.items():
        weighed = [_weighed(o, blame.get(name, 0.0)) for o in observations if o.harmful]
        evidence = tuple(o for o in strongest_first(weighed) if o.score > 0)
        if evidence:
            found[name] = Candidate(name, evidence)
    reporting = {name for name, observations in observed.items() if observations}
    _roll_up_services(found, reporting, signals, topology)
    _roll_up_nodes(found, reporting, topology)
    return list(found.values())


def _is_gap(observation: Observation) -> bool:
    return observation.trait.label == GAP.label


def _weighed(observation: Observation, blame: float) -> Observation:
    if not _is_gap(observation):
        return observation
    return replace(observation, trait=replace(observation.trait, weight=blame))


def _network_blame(observed: dict[str, list[Observation]], topology: Topology) -> dict[str, float]:
    """A slow link has two ends. The faulty one is slow on its other links too."""
    links = {name: [o for o in found if _is_gap(o)] for name, found in observed.items()}
    slow = {
        name: {o.peer: o for o in found if o.score >= ABNORMAL} for name, found in links.items()
    }

    def case(name: str) -> tuple[float, bool]:
        incoming = [o for o in links[name] if o.name.startswith("gap_from")]
        felt = [o for o in slow[name].values() if o in incoming]
        # A delay on the way in shows on every call to it, whatever its own calls show.
        share = max(
            len(slow[name]) / (len({o.peer for o in links[name]}) + 0.5),
            0.9 * len(felt) / (len(incoming) + 0.5),
        )
        return share, bool(felt)

    cases = {name: case(name) for name, found in slow.items() if found}
    blame = dict.fromkeys(links, 0.3)
    blamed: set[str | None] = set()
    for name in sorted(cases, key=lambda name: cases[name], reverse=True):
        unexplained = [o for peer, o in slow[name].items() if peer not in blamed]
        if unexplained:
            blamed.add(name)
            unsure = len(unexplained) == 1 and unexplained[0].trait.relayed
            blame[name] = (0.6 if unsure else 1.0) * min(1.0, 0.6 + 0.6 * cases[name][0])
    return blame


def _sharing(pods: list[Candidate], among: int) -> list[Candidate]:
    """The pods with one fault in common, if they are most of `among`."""
    best = max((pod.score for pod in pods), default=0.0)
    faulty = [pod for pod in pods if pod.score >= best / 2]
    for kind, count in Counter(pod.kind for pod in faulty).most_common(1):
        if count >= max(2, _MOST * among):
            return sorted((pod for pod in faulty if pod.kind == kind), key=lambda p: -p.score)
    return []


def _roll_up_services(
    found: dict[str, Candidate], reporting: set[str], signals: Signals, topology: Topology
) -> None:
    for service in topology.names:
        pods = [pod for pod in topology.pods(service) if pod in reporting]
        present = [found[pod] for pod in pods if pod in found]
        shared = _sharing(present, len(pods))
        whole = found.get(service)
        if shared:
            # The pods' own readings carry the weights, and can each be measured again.
            evidence = [o for pod in shared for o in pod.evidence]
            evidence += whole.evidence if whole else ()
            members = tuple(sorted(pod.component for pod in present))
            found[service] = Candidate(service, tuple(strongest_first(evidence)), members)
            for pod in members:
                del found[pod]
        elif whole and present:
            worst = max(present, key=lambda pod: pod.score)
            if worst.score >= whole.score / 2:
                evidence = strongest_first([*worst.evidence, *whole.evidence])
                found[worst.component] = replace(worst, evidence=tuple(evidence))
                del found[service]


def _roll_up_nodes(found: dict[str, Candidate], reporting: set[str], topology: Topology) -> None:
    for node in topology.names:
        pods = [pod for pod in topology.hosted(node) if pod in reporting]
        present = [found[pod] for pod in pods if pod in found and found[pod].own >= ABNORMAL]
        shared = _sharing(present, len(pods))
        if len({topology.service_of(pod.component) for pod in shared}) < 2:
            continue
        if node not in found or found[node].own < shared[0].own / 2:
            evidence = [o for pod in shared for o in pod.evidence]
            members = tuple(sorted(pod.component for pod in shared))
            found[node] = Candidate(node, tuple(strongest_first(evidence)), members)
            for pod in members:
                del found[pod]
