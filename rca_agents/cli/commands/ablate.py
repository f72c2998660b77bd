import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rca_agents.cli import batch_options as flags
from rca_agents.cli.options import Json, UnsafeNoSandbox, flag, parse_size
from rca_agents.errors import InputError

if TYPE_CHECKING:
    from rca_agents.evaluation.results import AblationResult
    from rca_agents.runners.experiment import Experiment


def command(
    experiment: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT",
            help="A TOML file, or: prompts, protocols, memory-watcher, guards, audit-trail.",
        ),
    ],
    dataset: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Instead of the file's dataset.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="PROVIDER:NAME", help="Instead of the file's models. Repeatable."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="A compatible server, for every model.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where to keep the results. Name it again to resume.",
            show_default="NAME-results",
        ),
    ] = None,
    cases: flags.Cases = None,
    limit: flags.Limit = None,
    repeats: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How often to repeat each run.")
    ] = None,
    jobs: flags.Jobs = None,
    backend: flags.Backend = flags.BackendName.LOCAL,
    max_total_cost: flags.TotalCost = None,
    max_total_tokens: flags.TotalTokens = None,
    memory_limit: Annotated[
        str | None, flag("Limits", "SIZE", "For each run's kernels, instead of the file's limit.")
    ] = None,
    unsafe_no_sandbox: UnsafeNoSandbox = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the runs.")] = False,
    rescore: Annotated[
        bool, typer.Option("--rescore", help="Run nothing: write tables and plots again.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run variants × models × cases × repeats, and compare the variants case by case."""
    from rca_agents.cli import batches
    from rca_agents.datasets.catalogue import load_dataset, select
    from rca_agents.evaluation.ablation import is_ablation
    from rca_agents.runners.ablation import design_ablation, open_ablation, plan_batches
    from rca_agents.runners.experiment import find_experiment, load_experiment
    from rca_agents.store.files import held

    out = out or Path(f"{Path(experiment).stem}-results")
    if rescore:
        if not is_ablation(out):
            raise InputError(f"{out}: no ablation here. Name its folder with --out.")
        with held(out):
            batches.print_ablation(_write_results(out), as_json)
        return

    path = find_experiment(experiment)
    written = load_experiment(path)
    shared = written.settings | ({"unsafe_no_sandbox": True} if unsafe_no_sandbox else {})
    given: dict[str, object] = {
        "settings": shared | ({"memory_limit": parse_size(memory_limit)} if memory_limit else {}),
        "dataset": dataset,
        "cases": flags.case_ids(cases) or None,
        "limit": limit,
        "repeats": repeats,
        "max_total_cost": max_total_cost,
        "max_total_tokens": max_total_tokens,
    }
    wanted = _overridden(written, given, model, base_url)
    design = design_ablation(path, wanted)
    if wanted.dataset is None:
        raise InputError(f"{experiment}: it names no dataset. Add --dataset DIR.")
    everything = load_dataset(wanted.dataset)
    chosen = select(everything, wanted.cases, wanted.limit)
    factors = {
        "variants": len(wanted.variants),
        "models": len(wanted.models) or 1,
        "cases": len(chosen),
        "repeats": wanted.repeats,
    }
    runs = len(design.settings) * len(chosen)
    batches.note(f"{runs:,} runs: {_product(factors)}. {_cap(wanted)}Results go to {out}.")
    if dry_run:
        if as_json:
            print(json.dumps({"runs": runs} | factors))
        return

    execution = batches.execution_of(backend, jobs, wanted.max_total_cost, wanted.max_total_tokens)
    with held(out):
        plans = plan_batches(out, design, batches.dataset_name(wanted.dataset), everything, chosen)
        shortfall = batches.run_with_progress(open_ablation(out, wanted, design, plans), execution)
        ablation = _write_results(out)
    batches.print_ablation(ablation, as_json)
    if shortfall:
        raise shortfall


def _overridden(
    experiment: "Experiment", given: dict[str, object], names: list[str] | None, url: str | None
) -> "Experiment":
    from pydantic import ValidationError

    from rca_agents.definitions import explain

    fields = experiment.model_dump(exclude_unset=True)
    if given["dataset"]:  # the file's choice of cases was made for its own dataset
        fields.pop("cases", None)
    models = [{"name": name} for name in names] if names else fields.get("models", [])
    if url and not models:
        raise InputError("--base-url needs a model. Add --model PROVIDER:NAME.")
    fields["models"] = [one | {"base_url": url} if url else one for one in models]
    fields |= {key: value for key, value in given.items() if value is not None}
    try:
        return experiment.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"a flag is wrong: {explain(error, type(experiment))}") from error


def _product(factors: dict[str, int]) -> str:
    return " x ".join(f"{n} {name if n > 1 else name[:-1]}" for name, n in factors.items())


def _cap(experiment: "Experiment") -> str:
    cost, tokens = experiment.max_total_cost, experiment.max_total_tokens
    caps = []
    if cost is not None:
        caps.append(f"${cost:g}")
    if tokens is not None:
        caps.append(f"{tokens:,} tokens")
    if not experiment.models:
        return ""
    return f"It stops at {' or '.join(caps)}. " if caps else "There is no cap (--max-total-cost). "


def _write_results(folder: Path) -> "AblationResult":
    from rca_agents.evaluation.ablation import read_ablation
    from rca_agents.evaluation.outputs import write_ablation_files
    from rca_agents.evaluation.plots import write_plots

    ablation = read_ablation(folder)
    write_ablation_files(ablation)
    write_plots(ablation)
    return ablation
