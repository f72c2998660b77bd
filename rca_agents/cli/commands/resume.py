from pathlib import Path
from typing import Annotated

import typer

from rca_agents.cli.options import Json


def command(
    run_dir: Annotated[Path, typer.Argument(help="The folder of an interrupted run.")],
    chat: Annotated[bool, typer.Option("--chat", help="Then take follow-up questions.")] = False,
    as_json: Json = False,
) -> None:
    """Finish an interrupted investigation, without paying for finished calls again."""
    from rca_agents.cli.answering import answer
    from rca_agents.cli.conversation import converse
    from rca_agents.store.run import read_run
    from rca_agents.telemetry.snapshot import Snapshot

    started = read_run(run_dir).started
    kept = Snapshot(run_dir.resolve() / started.snapshot)
    telemetry = started.source or (lambda _incident, _folder: kept)
    if chat:
        converse(started.incident, telemetry, started.settings, run_dir)
    else:
        answer(started.incident, telemetry, started.settings, run_dir, as_json)
