"""A communication protocol: what each role sees of the record. See docs/protocols.md."""

from typing import Annotated, Literal

from pydantic import Field

from rca_agents.schema.vocabulary import Definition

Characters = Annotated[int, Field(ge=0)]
"""How much of a field a role sees. 0 hides it."""


class View(Definition):
    objective: bool = False
    hypotheses: bool = False
    summary: Characters = 0
    code: Characters = 0
    output: Characters = 0
    traceback: Characters = 0


class Protocol(Definition):
    format: Literal[1] = 1
    name: str = ""
    description: str = ""
    retries: Annotated[int, Field(ge=0, le=5)] = 0
    """How often the executor may rewrite a failed cell before the controller hears of it."""
    controller: View
    executor: View
