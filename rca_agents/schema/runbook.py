"""A responder's written procedure."""

from rca_agents.schema.vocabulary import Frozen


class Step(Frozen):
    text: str
    code: str | None = None
    """Its fenced Python."""


class Runbook(Frozen):
    name: str
    """Its path in the runbooks' folder."""
    title: str
    about: str = ""
    """The text that belongs to no step."""
    steps: tuple[Step, ...] = ()
