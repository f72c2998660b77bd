from pathlib import Path
from typing import Annotated

import typer

from rca_agents.cli.options import Json
from rca_agents.errors import InputError


def command(
    run_dir: Annotated[
        Path, typer.Argument(metavar="RUN_DIR", help="The folder of an interrupted run.")
    ],
    chat: Annotated[bool, typer.Option("--chat", help="Then take follow-up questions.")] = False,
    as_json: Json = False,
) -> None:
    """Finish an interrupted investigation, without paying for finished calls again."""
    if chat and as_json:
        raise InputError("--chat is a conversation, and prints no JSON. Leave one of the two out.")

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
