from pathlib import Path
from typing import Annotated, Literal

import typer

from rca_agents.cli.options import Json


def command(
    path: Annotated[Path, typer.Argument(help="A file or a folder of telemetry.", metavar="PATH")],
    timezone: Annotated[
        str | None, typer.Option(help="The zone of times written without one.", metavar="ZONE")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="How to read a date like 03/05/2026.")
    ] = None,
    mapping: Annotated[
        Path | None, typer.Option(help="A TOML file that names columns and units.", metavar="FILE")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what is understood of telemetry files, and what is left out."""
    from rca_agents.schema.source import FileSource
    from rca_agents.telemetry.inspection import inspect

    source = FileSource(root=path, timezone=timezone, date_order=date_order, mapping=mapping)
    inspection = inspect(source)
    print(inspection.model_dump_json(indent=2) if as_json else inspection.as_text())
