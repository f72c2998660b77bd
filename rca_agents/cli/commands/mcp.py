from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rca_agents.cli.live_options import telemetry_from, with_sources
from rca_agents.cli.options import parse_size
from rca_agents.errors import RcaError

if TYPE_CHECKING:
    from rca_agents.telemetry.live.config import Sources


@with_sources
def command(
    sources: "Sources | None",
    path: Annotated[
        Path | None, typer.Argument(help="Telemetry files, instead of live sources.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Holds a run folder for each incident.")
    ] = None,
    memory_limit: Annotated[
        str, typer.Option(metavar="SIZE", help="Restart the kernel at this much memory.")
    ] = "2G",
    cell_timeout: Annotated[float, typer.Option(min=0.1, help="Seconds for one cell.")] = 120,
    unsafe_no_sandbox: Annotated[
        bool,
        typer.Option(
            "--unsafe-no-sandbox",
            help="Where there is no isolation, run the client's code with your rights.",
        ),
    ] = False,
) -> None:
    """Let your own assistant investigate: an MCP server on standard input and output."""
    from contextlib import closing
    from importlib.util import find_spec

    if find_spec("mcp") is None:
        raise RcaError("The MCP SDK is not installed. In the checkout, run: pip install '.[mcp]'")

    from rca_agents.schema.settings import Settings
    from rca_agents.server.mcp import Tools, mcp_server

    settings = Settings(
        memory_limit=parse_size(memory_limit),
        cell_timeout=cell_timeout,
        unsafe_no_sandbox=unsafe_no_sandbox,
    )
    with closing(Tools(telemetry_from(path, sources), settings, out and out.resolve())) as tools:
        mcp_server(tools).run()
