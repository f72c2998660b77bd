from pathlib import Path
from typing import Annotated

import typer

from rca_agents.cli.file_options import DateOrder, MappingFile, Timezone
from rca_agents.cli.options import Json


def command(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A file or folder of telemetry.")],
    timezone: Timezone = None,
    date_order: DateOrder = None,
    mapping: MappingFile = None,
    as_json: Json = False,
) -> None:
    """Show what is understood of telemetry files, and what is left out."""
    from rca_agents.schema.source import FileSource
    from rca_agents.telemetry.inspection import inspect

    source = FileSource(root=path, timezone=timezone, date_order=date_order, mapping=mapping)
    inspection = inspect(source)
    print(inspection.model_dump_json(indent=2) if as_json else inspection.as_text())
