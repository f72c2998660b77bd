"""Begins or resumes an ablation: a batch for each variant, model and repeat."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rca_agents.datasets.case import Case
from rca_agents.errors import InputError
from rca_agents.evaluation.ablation import ABLATION_FILE, AblationPlan, ArmPlan, is_ablation
from rca_agents.evaluation.batch_folder import BATCH_FILE, BatchPlan, is_batch, read_plan
from rca_agents.protocols.catalogue import load_protocol
from rca_agents.runners.batch import has_results, open_batch, plan_batch, refuse_to_overwrite
from rca_agents.runners.experiment import Experiment, for_repeat, variant_settings
from rca_agents.runners.schedule import Task
from rca_agents.schema.settings import Settings
from rca_agents.store.files import write_atomically

_OUR_NAMES = (
    *("plots", "results.json", "runs.csv", "summary.csv", "differences.csv"),
    *("events.jsonl", BATCH_FILE),
)


@dataclass(frozen=True)
class Design:
    arms: tuple[ArmPlan, ...]
    settings: dict[str, Settings]
    """Of each batch, by its folder within the ablation's."""


def design_ablation(path: Path, experiment: Experiment) -> Design:
    arms = []
    settings: dict[str, Settings] = {}
    for model in experiment.models or [None]:
        name = model.name if model else "statistical"
        slug = re.sub(r"[^A-Za-z0-9.]+", "-", name).strip(".-")
        for variant, shared in variant_settings(path, experiment, model).items():
            load_protocol(shared.protocol)  # so that a dry run finds a mistake in it
            repeats = range(1, experiment.repeats + 1)
            batches = {f"batches/{variant}/{slug}/{n}": for_repeat(shared, n) for n in repeats}
            if batches.keys() & settings.keys():
                raise InputError(
                    f"{path}: the model {name} is named twice. To compare its settings, "
                    "give each a variant, with `controller.temperature = ...` or the like."
                )
            settings |= batches
            arms.append(ArmPlan(variant=variant, model=name, batches=tuple(batches)))
    return Design(tuple(arms), settings)


def plan_batches(
    folder: Path, design: Design, name: str, dataset: Sequence[Case], chosen: Sequence[Case]
) -> dict[str, BatchPlan]:
    """Checks all of them against what the folder holds. It writes nothing."""
    if not is_ablation(folder):
        refuse_to_overwrite(folder, _OUR_NAMES)
    else:
        for arm in read_plan(folder / ABLATION_FILE, AblationPlan).arms:
            for batch in arm.batches:
                if batch not in design.settings and _has_results(folder / batch):
                    raise InputError(
                        f"{folder / batch}: holds results that this command leaves out. Name the "
                        "same variants, models and repeats (or more), or choose another --out."
                    )
    return {
        batch: plan_batch(folder / batch, name, dataset, chosen, settings)
        for batch, settings in design.settings.items()
    }


def open_ablation(
    folder: Path, experiment: Experiment, design: Design, batches: dict[str, BatchPlan]
) -> list[Task]:
    """Writes the plans. The caller holds the folder."""
    tasks = [
        task
        for batch, plan in batches.items()
        for task in open_batch(folder / batch, plan, batch.removeprefix("batches/") + " ")
    ]
    plan = AblationPlan(
        name=experiment.name,
        description=experiment.description,
        dataset=next(iter(batches.values())).dataset,
        arms=design.arms,
    )
    write_atomically(folder / ABLATION_FILE, plan.model_dump_json(indent=2) + "\n")
    return _case_by_case(tasks)


def _case_by_case(tasks: Sequence[Task]) -> list[Task]:
    """Whenever it stops, the arms have the same cases. They take turns to meet the cold caches."""
    cases = defaultdict(list)
    for task in tasks:
        cases[task.case_id].append(task)
    ordered = []
    for number, of_case in enumerate(cases.values()):
        first = number % len(of_case)
        ordered += of_case[first:] + of_case[:first]
    return ordered


def _has_results(batch: Path) -> bool:
    cases = read_plan(batch / BATCH_FILE, BatchPlan).cases if is_batch(batch) else ()
    return any(has_results(batch, case) for case in cases)
