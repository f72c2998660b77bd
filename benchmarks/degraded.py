"""Scores the survey on recorded incidents whose telemetry was made worse, and prints Markdown.

    python benchmarks/degraded.py NEZHA_DIR PETSHOP_DIR

The rules were developed on the unchanged cases. These variations show how far the figures depend on
those recordings being just as they are.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from math import tau
from pathlib import Path

import polars as pl

from rca_agents.datasets.case import Case
from rca_agents.datasets.catalogue import load_dataset
from rca_agents.schema.incident import Incident
from rca_agents.telemetry.files import load
from rca_agents.telemetry.snapshot import TABLES
from rca_agents.telemetry.writer import time_column, write_snapshot
from rca_agents.toolkit.kit import Toolkit

Tables = dict[str, pl.DataFrame]
Variation = Callable[[Tables, Incident], Tables]
_EVENTS = ("spans", "logs")
_DAY = 86_400


def half_of_the_traces(tables: Tables, _: Incident) -> Tables:
    kept = (pl.col("trace_id").hash(1) % 2 == 0).fill_null(True)
    return tables | {name: tables[name].filter(kept) for name in _EVENTS}


def no_baseline_of_events(tables: Tables, incident: Incident) -> Tables:
    return tables | {
        name: tables[name].filter(
            pl.col(time_column(name)).is_between(incident.start, incident.end)
        )
        for name in _EVENTS
    }


def daily_cycle(tables: Tables, _: Incident) -> Tables:
    phase = (pl.col("time").dt.epoch("s") * tau / _DAY).sin()
    return _scaled(_scaled(tables, "requests", 1 + 0.8 * phase), "latency", 1 + 0.2 * phase)


def busier_day(tables: Tables, incident: Incident) -> Tables:
    that_day = (pl.col("time") - incident.start).abs() < timedelta(days=1)
    return _scaled(tables, "requests", pl.when(that_day).then(3).otherwise(1))


def _scaled(tables: Tables, prefix: str, factor: pl.Expr) -> Tables:
    factor = pl.when(pl.col("name").str.starts_with(prefix)).then(factor).otherwise(1)
    return tables | {"metrics": tables["metrics"].with_columns(pl.col("value") * factor)}


def is_right(case: Case, variation: Variation) -> bool:
    recorded = load(case.source)
    tables = variation({name: recorded.table(name).collect() for name in TABLES}, case.incident)
    with tempfile.TemporaryDirectory() as folder:
        survey = Toolkit(write_snapshot(Path(folder), tables), case.incident).survey()
    return bool(survey.causes) and survey.suspects[0].service == case.label.failures[0].service


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nezha", type=Path)
    parser.add_argument("petshop", type=Path)
    arguments = parser.parse_args()
    print("| Variation | Cases | First cause right |\n|---|---|---|")
    for folder, variations in (
        (arguments.nezha, (half_of_the_traces, no_baseline_of_events)),
        (arguments.petshop, (daily_cycle, busier_day)),
    ):
        for variation in variations:
            marks = defaultdict(list)
            for case in load_dataset(folder):
                marks[case.group].append(is_right(case, variation))
            for group, right in marks.items():
                print(f"| {variation.__name__} | {group} | {sum(right)}/{len(right)} |", flush=True)


if __name__ == "__main__":
    main()
