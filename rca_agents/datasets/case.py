"""A case: the incident that the agents get, and the label that they never see."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rca_agents.schema.evidence import Change
from rca_agents.schema.incident import Incident
from rca_agents.schema.source import FileSource
from rca_agents.schema.vocabulary import Definition, Kind, Time

MAX_FAILURES = 100
"""In one label or prediction. OpenRCA has at most two; pairing takes cubic time."""

Element = Literal["time", "component", "reason"]
FolderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=200)]


class Failure(Definition):
    """One fault. Each field that is set is one point, which one cause must earn."""

    component: str | None = None
    service: str | None = None
    """Any pod of this service will do."""
    kind: Kind | None = None
    reason: str | None = None
    """One of `Incident.reasons`."""
    time: Time | None = None
    change: Change | None = None
    """The change that began it: the same component, field and time."""

    @property
    def points(self) -> int:
        return sum(value is not None for _, value in self)


class Label(Definition):
    """The right answer. Only what is set is scored."""

    verdict: Literal["no_fault", "inconclusive"] | None = None
    """For a healthy or an unanswerable case."""
    failures: tuple[Failure, ...] = Field(default=(), max_length=MAX_FAILURES)
    components: tuple[str, ...] | None = None
    """Scored by overlap."""
    choices: tuple[str, ...] = ()
    """Any one of these is right. For a remedy: those that fix it and break no constraint."""
    fixes: tuple[str, ...] = ()
    """For a remedy: every choice that fixes it, whatever else it breaks."""
    runbook: str | None = None
    """The file name of the runbook that fits."""
    trail: tuple[Change, ...] = ()
    """Not scored: the changes that could be blamed, for "the latest change" and for chance."""

    @model_validator(mode="after")
    def _scorable(self) -> Self:
        asked = (self.verdict, self.choices, self.runbook, self.components is not None)
        if not any(asked) and not any(failure.points for failure in self.failures):
            raise ValueError("a label needs a verdict, failures, components, choices or a runbook")
        return self


class Query(Definition):
    """Where an OpenRCA question stands, and what its prediction must hold."""

    folder: str = ""
    """Of its query.csv, within the dataset."""
    row: int
    rows: int
    asks: tuple[Element, ...]


class Case(Definition):
    id: FolderName
    """Names the run's folder, so it must not hint at the label."""
    incident: Incident
    source: FileSource
    runbooks: Path | None = None
    label: Label
    group: str = ""
    """The task or the difficulty. Scores are also given for each group."""
    query: Query | None = None
