from typing import TYPE_CHECKING

from rca_agents.cli.incident_options import Request, with_request
from rca_agents.cli.options import RunFolder, with_settings

if TYPE_CHECKING:
    from rca_agents.schema.settings import Settings


@with_settings
@with_request
def command(request: Request, settings: "Settings", out: RunFolder = None) -> None:
    """Investigate, then take follow-up questions on the same kernel and hypotheses."""
    from rca_agents.cli.conversation import converse
    from rca_agents.runners.incident import new_run_folder

    converse(request.incident, request.telemetry, settings, out or new_run_folder())
