"""The diagnosis of a folder of runs, ours or OpenRCA's, with rates for each model and protocol."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from rca_agents.errors import InputError
from rca_agents.evaluation.pitfalls import from_openrca, from_record
from rca_agents.evaluation.pitfalls.diagnosis import diagnose
from rca_agents.evaluation.pitfalls.findings import PITFALLS, Diagnosis, Pitfall
from rca_agents.evaluation.pitfalls.judge import Judge
from rca_agents.schema.event import Usage
from rca_agents.schema.vocabulary import Frozen
from rca_agents.store.run import EVENTS_FILE, SUMMARY_FILE, find_runs, read_run


class Rate(Frozen):
    runs: int
    """Those in which the pitfall was found."""
    assessed: int
    rule_detected: int
    model_judged: int
    """A run with findings of both kinds counts under both."""


class Group(Frozen):
    model: str
    protocol: str
    runs: int
    pitfalls: dict[Pitfall, Rate]


class Judging(Frozen):
    usage: Usage
    rejected_quotes: int
    failures: tuple[str, ...]


class Rates(Frozen):
    runs: int
    pitfalls: dict[Pitfall, Rate]
    groups: tuple[Group, ...]
    skipped: tuple[str, ...]
    """Why some runs could not be read. They are not counted."""
    judge: Judging | None
    diagnoses: tuple[Diagnosis, ...]


def diagnose_folder(
    folder: Path,
    judge: Judge | None = None,
    track: Callable[[Sequence[Path]], Iterable[Path]] = iter,
) -> Rates:
    """`track` wraps the loop over the runs, to show progress."""
    diagnoses, skipped = [], []
    for path in track(_find(folder)):
        try:
            ours = path.is_dir()
            run = from_record.transcribe(read_run(path)) if ours else from_openrca.transcribe(path)
        except InputError as error:
            skipped.append(str(error))
            continue
        diagnosis = diagnose(run, os.fsencode(path).decode(errors="replace"))
        diagnoses.append(judge.complete(diagnosis, run) if judge else diagnosis)
    if not diagnoses:
        raise InputError(skipped[0])
    groups = defaultdict(list)
    for diagnosis in diagnoses:
        groups[diagnosis.model, diagnosis.protocol].append(diagnosis)
    return Rates(
        runs=len(diagnoses),
        pitfalls=_rates(diagnoses),
        groups=tuple(
            Group(model=model, protocol=protocol, runs=len(members), pitfalls=_rates(members))
            for (model, protocol), members in sorted(groups.items())
        ),
        skipped=tuple(skipped),
        judge=_judging(judge) if judge else None,
        diagnoses=tuple(diagnoses),
    )


def _find(folder: Path) -> list[Path]:
    if not folder.exists():
        raise InputError(f"{folder}: no such folder. Check the path.")
    if folder.name in (EVENTS_FILE, SUMMARY_FILE):
        folder = folder.parent
    if not (paths := [*find_runs(folder), *from_openrca.find_logs(folder)]):
        raise InputError(
            f"{folder}: no runs here. Name a folder that holds a run's {EVENTS_FILE}, or "
            "OpenRCA's history/ and trajectory/."
        )
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(9), str(path)))


def _rates(diagnoses: list[Diagnosis]) -> dict[Pitfall, Rate]:
    rates = {}
    for pitfall in PITFALLS:
        assessed = [one for d in diagnoses if (one := d.pitfalls[pitfall]).method]
        methods = [{finding.method for finding in one.findings} for one in assessed]
        rates[pitfall] = Rate(
            runs=sum(map(bool, methods)),
            assessed=len(assessed),
            rule_detected=sum("rule-detected" in found_by for found_by in methods),
            model_judged=sum("model-judged" in found_by for found_by in methods),
        )
    return rates


def _judging(judge: Judge) -> Judging:
    failures = tuple(judge.failures)
    return Judging(usage=judge.usage, rejected_quotes=judge.rejected_quotes, failures=failures)
