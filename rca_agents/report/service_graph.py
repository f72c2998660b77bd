"""Which services to draw, and as what: the part around the fault, and then the whole."""

from dataclasses import dataclass
from typing import Literal

from rca_agents.report import wording
from rca_agents.report.layout import Edge, Layout, lay_out
from rca_agents.report.story import Story

Role = Literal["cause", "unconfirmed", "victim", "ruled out", ""]

_AT_A_GLANCE = 14
"""The most services in the first drawing. More no longer fit a screen at a readable size."""
_MOST_SERVICES = 150
_MOST_CALLS = 400
"""Beyond these, a drawing of the whole graph is a tangle, and is left out."""
_NAME_LENGTH = 30
_LETTER_WIDTH = 7.0
"""In pixels, of the style sheet's 13-pixel type."""


@dataclass(frozen=True)
class Drawing:
    layout: Layout
    roles: dict[str, Role]
    labels: dict[str, str]
    hot: frozenset[Edge]
    """The calls along which the fault spread."""


@dataclass(frozen=True)
class ServiceGraph:
    services: int
    near: Drawing | None
    """None where there is no fault to centre on, and too many services for a glance."""
    whole: Drawing | None
    """None where `near` has them all."""


def service_graph(story: Story) -> ServiceGraph | None:
    calls = story.survey.calls if story.survey else ()
    edges = sorted({(caller, callee) for caller, callee in calls if caller != callee})
    if not edges:
        return None
    called = {name for edge in edges for name in edge}
    roles = _roles(story, called)
    names = sorted(called | roles.keys())
    if len(names) <= _AT_A_GLANCE:
        return ServiceGraph(len(names), _draw(names, edges, roles), None)
    near = _near(edges, roles)
    drawable = len(names) <= _MOST_SERVICES and len(edges) <= _MOST_CALLS
    return ServiceGraph(
        services=len(names),
        near=_draw(near, edges, roles) if near else None,
        whole=_draw(names, edges, roles) if drawable else None,
    )


def _roles(story: Story, called: set[str]) -> dict[str, Role]:
    """The causes first. A pod stands in the graph as its service."""
    answer = story.answer
    known = (*answer.ranking, *(story.survey.suspects if story.survey else ()), *answer.causes)
    services = {one.component: one.service for one in known if one.component not in called}
    roles: dict[str, Role] = {}
    for cause in sorted(answer.causes, key=lambda cause: not story.is_firm(cause)):
        name = services.get(cause.component, cause.component)
        roles.setdefault(name, "cause" if story.is_firm(cause) else "unconfirmed")
    others: list[tuple[str, Role]] = [(v, "victim") for c in answer.causes for v in c.victims]
    others += [(ruled.component, "ruled out") for ruled in answer.ruled_out if answer.causes]
    for component, role in others:
        if (name := services.get(component, component)) in called:
            roles.setdefault(name, role)
    return roles


def _near(edges: list[Edge], roles: dict[str, Role]) -> list[str]:
    """The causes and victims, what joins them, and then the causes' neighbours."""
    causes = [name for name, role in roles.items() if role in ("cause", "unconfirmed")]
    victims = [name for name, role in roles.items() if role == "victim"]
    towards: dict[str, str | None] = dict.fromkeys(causes)
    queue = list(causes)
    for name in queue:
        for caller, callee in edges:
            if callee == name and caller not in towards:
                towards[caller] = name
                queue.append(caller)
    chosen = dict.fromkeys(causes)
    for victim in [*(name for name in queue if name in victims), *victims]:
        route = [victim]
        while following := towards.get(route[-1]):
            route.append(following)
        if len(chosen.keys() | route) <= _AT_A_GLANCE:
            chosen |= dict.fromkeys(route)
    chosen |= dict.fromkeys(name for edge in edges if set(edge) & set(causes) for name in edge)
    return list(chosen)[:_AT_A_GLANCE]


def _draw(names: list[str], edges: list[Edge], roles: dict[str, Role]) -> Drawing:
    labels = {name: wording.one_line(name, _NAME_LENGTH) for name in names}
    role = {name: roles.get(name, "") for name in names}
    sizes = {
        name: (
            24 + _LETTER_WIDTH * max(len(labels[name]), len(role[name])),
            42 if role[name] else 28,
        )
        for name in names
    }
    inside = [edge for edge in edges if set(edge) <= labels.keys()]
    struck = {name for name in names if role[name] in ("cause", "victim")}
    hot = frozenset(edge for edge in inside if role[edge[0]] == "victim" and edge[1] in struck)
    return Drawing(lay_out(sizes, inside), role, labels, hot)
