from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rca_agents.cli.options import Json, option_group
from rca_agents.errors import InputError

if TYPE_CHECKING:
    from rca_agents.evaluation.pitfalls.judge import Judge


def _judge(
    judge: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER:NAME", help="A model for the pitfalls that take reading."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="A compatible server for the judge.")
    ] = None,
    context_tokens: Annotated[
        int,
        typer.Option(
            min=2_000, metavar="N", help="The judge's largest prompt; a longer run is paged."
        ),
    ] = 24_000,
    max_output_tokens: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The judge's longest reply.")
    ] = None,
) -> "Judge | None":
    from rca_agents.evaluation.pitfalls.judge import Judge
    from rca_agents.models.client import ModelClient
    from rca_agents.schema.settings import ModelSettings

    if judge is None:
        if base_url:
            raise InputError("--base-url needs a judge. Add --judge PROVIDER:NAME.")
        return None
    settings = ModelSettings(
        name=judge,
        base_url=base_url,
        context_tokens=context_tokens,
        max_output_tokens=max_output_tokens,
    )
    return Judge(ModelClient(settings))


@option_group("judge", _judge)
def command(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="Holds runs, or OpenRCA's history/ and trajectory/."),
    ],
    judge: "Judge | None",
    everything: Annotated[bool, typer.Option("--all", help="Show every finding.")] = False,
    as_json: Json = False,
) -> None:
    """Find the twelve known pitfalls of RCA agents in recorded runs."""
    from functools import partial

    from rich.console import Console
    from rich.progress import track

    from rca_agents.cli.pitfall_display import show_rates
    from rca_agents.evaluation.pitfalls.rates import diagnose_folder
    from rca_agents.report.wording import one_line

    errors = Console(stderr=True)
    quiet = not errors.is_terminal
    progress = partial(track, description="Reading", console=errors, transient=True, disable=quiet)
    rates = diagnose_folder(folder, judge, progress)
    failures = dict.fromkeys(rates.judge.failures) if rates.judge else ()
    for warning in (*(f"skipped {s}" for s in rates.skipped), *(f"judge {f}" for f in failures)):
        typer.echo(f"warning: {one_line(warning)}", err=True)
    if as_json:
        typer.echo(rates.model_dump_json(indent=2))
    else:
        show_rates(rates, folder, everything, Console())
