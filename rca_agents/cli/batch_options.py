"""Flags that `rca run` and `rca ablate` share."""

import enum
from typing import Annotated

import typer

from rca_agents.errors import InputError


class BackendName(enum.StrEnum):
    LOCAL = "local"
    RAY = "ray"


Cases = Annotated[str | None, typer.Option(metavar="ID,...", help="Only these cases.")]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N cases.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "--max-concurrent-calls",
        min=1,
        metavar="N",
        help="Runs at once. A run makes one model call at a time, so this limits those too.",
        show_default="what the cores and the memory allow",
    ),
]
Backend = Annotated[
    BackendName, typer.Option(help="ray: a running cluster, found by RAY_ADDRESS if that is set.")
]
TotalCost = Annotated[
    float | None,
    typer.Option(
        min=0,
        metavar="USD",
        help="Stop when all runs in --out, earlier ones too, have cost this much.",
        rich_help_panel="Limits",
    ),
]
TotalTokens = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help="The same in tokens, for unpriced models.",
        rich_help_panel="Limits",
    ),
]


def case_ids(listed: str | None) -> list[str]:
    ids = (listed or "").replace(",", " ").split()
    if listed is not None and not ids:
        raise InputError("--cases names no case. Give ids separated by commas, or leave it out.")
    return ids
