"""Tells what a folder holds, and writes its reports where the user asked."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from rca_agents import phrases
from rca_agents.errors import InputError
from rca_agents.store.files import write_atomically
from rca_agents.store.run import EVENTS_FILE, SUMMARY_FILE, find_runs, is_run

Contents = Literal["run", "batch", "ablation"]


def contents(folder: Path) -> Contents:
    if is_run(folder):
        return "run"
    if not folder.is_dir():
        problem = "not a folder" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}. Name the --out folder of a run, batch or ablation.")
    # Scoring takes a while to import, and a run's report needs none of it.
    from rca_agents.evaluation.ablation import is_ablation
    from rca_agents.evaluation.batch_folder import is_batch

    if is_ablation(folder):
        return "ablation"
    if is_batch(folder):
        return "batch"
    if runs := find_runs(folder):
        held = phrases.count(len(runs), "separate run")
        raise InputError(f"{folder}: not a batch, but holds {held}. Name one, such as {runs[-1]}.")
    raise InputError(f"{folder}: no run here. Name the --out folder of a run, batch or ablation.")


def check_targets(folder: Path, files: Iterable[Path]) -> None:
    """Before any work, so that a wrong name costs no time and destroys no record."""
    seen = set()
    for file in files:
        if file.is_dir():
            raise InputError(f"{file}: this is a folder. Name the file to write.")
        place = file.resolve()
        ours = place.name in (EVENTS_FILE, SUMMARY_FILE) or place.suffix in (".json", ".csv")
        if ours and place.exists() and place.is_relative_to(folder.resolve()):
            raise InputError(f"{file}: this is part of the record. Name another file.")
        if place in seen:
            raise InputError(f"{file}: named for two reports. Give each its own file.")
        seen.add(place)


def write(file: Path, text: str) -> None:
    try:
        if file.exists() and not file.is_file():  # /dev/stdout or a pipe, which has no draft
            file.write_text(text, encoding="utf-8")
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file.resolve(), text)
    except (PermissionError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise InputError(f"{file}: {error.strerror}. Name a file that you can write.") from error
