"""Scores the survey on simulated faults of every kind and level, and prints Markdown.

python benchmarks/simulated.py [--seed 100000] [--repeats 2]
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import count
from pathlib import Path

from rca_agents.simulator.faults import FAULT_TYPES
from rca_agents.simulator.scenario import Scenario, simulate
from rca_agents.telemetry.writer import write_snapshot
from rca_agents.toolkit.kit import Toolkit

ON_TIME = timedelta(seconds=60)
MARKS = ("Component", "Kind", "Offered reason", "Onset within 60 s")
MIXED_CASES = 15
"""For each repeat, the windows with two faults, and those with none."""


def scenarios(seed: int, repeats: int) -> Iterator[tuple[str, Scenario]]:
    seeds = count(seed)
    for _ in range(repeats):
        for name, spec in FAULT_TYPES.items():
            for level in spec.levels:
                yield f"One fault, of a {level}", simulate(next(seeds), type=name, level=level)
        for _ in range(MIXED_CASES):
            yield "Two faults", simulate(next(seeds), faults=2)
            yield "Healthy", simulate(next(seeds), faults=0)


def score(scenario: Scenario) -> Counter[str]:
    """A fault earns marks only if it is among the causes that the survey reports."""
    with tempfile.TemporaryDirectory() as folder:
        tk = Toolkit(write_snapshot(Path(folder, "snapshot"), scenario.tables), scenario.incident)
        survey = tk.survey()
    marks = Counter(windows=1, faults=len(scenario.faults))
    quiet = survey.verdict == "no_fault"
    marks["number"] = survey.causes == len(scenario.faults) if scenario.faults else quiet
    for fault in scenario.faults:
        pods = tk.topology.pods(fault.component)
        names = {fault.component, *(pods if len(pods) == 1 else ())}
        for cause in survey.suspects[: min(survey.causes, len(scenario.faults))]:
            if cause.component in names:
                on_time = cause.onset is not None and abs(cause.onset - fault.start) <= ON_TIME
                earned = (True, cause.kind == fault.kind, cause.offered_reason == fault.reason)
                marks.update(dict(zip(MARKS, map(int, (*earned, on_time)), strict=True)))
    return marks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for group, scenario in scenarios(arguments.seed, arguments.repeats):
        totals[group].update(score(scenario))
    print(f"| Windows | Right number of causes | {' | '.join(MARKS)} |")
    print("|---" * (len(MARKS) + 2) + "|")
    for group, marks in totals.items():
        cells = [f"{marks[mark]}/{marks['faults']}" if marks["faults"] else "" for mark in MARKS]
        print(f"| {group} | {marks['number']}/{marks['windows']} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
