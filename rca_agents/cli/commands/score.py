import json
from pathlib import Path
from typing import Annotated

import typer

from rca_agents.cli.options import Json
from rca_agents.errors import InputError


def command(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", help="The folder of a batch or an ablation, or PREDICTIONS.csv."
        ),
    ],
    queries: Annotated[
        Path | None, typer.Option(metavar="QUERY.csv", help="OpenRCA's, for a file of predictions.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a batch, an ablation, or anyone's OpenRCA predictions. It changes no file."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if path.is_dir() and queries is None:
        _score_folder(path, as_json)
    elif queries is None:
        raise InputError(f"{path}: predictions need their labels. Add --queries QUERY.csv.")
    else:
        _score_file(path / "predictions.csv" if path.is_dir() else path, queries, as_json)


def _score_folder(folder: Path, as_json: bool) -> None:
    from rca_agents.cli import batches
    from rca_agents.evaluation.ablation import is_ablation, read_ablation
    from rca_agents.evaluation.batch import read_batch
    from rca_agents.evaluation.batch_folder import is_batch

    if is_ablation(folder):
        batches.print_ablation(read_ablation(folder), as_json)
    elif is_batch(folder):
        batches.print_batch(read_batch(folder), as_json)
    else:
        raise InputError(f"{folder}: no batch here. Name the --out of `rca run` or `rca ablate`.")


def _score_file(predictions: Path, queries: Path, as_json: bool) -> None:
    from rich.console import Console

    from rca_agents.evaluation.outputs import scores_json
    from rca_agents.evaluation.prediction_file import score_predictions
    from rca_agents.report.score_tables import show_notes, show_summary

    scored = score_predictions(predictions, queries)
    if as_json:
        print(json.dumps(scores_json(scored.cases, scored.summary)))
    else:
        show_summary(scored.summary, Console())
    show_notes(scored.notes, Console(stderr=as_json))
