"""What `rca diagnose` prints for a person: the findings, then the rates."""

from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rca_agents.evaluation.pitfalls.findings import PITFALLS, Finding, Pitfall
from rca_agents.evaluation.pitfalls.rates import Group, Rate, Rates
from rca_agents.phrases import count
from rca_agents.report.wording import one_line

EXAMPLES = 2
"""Findings shown for each pitfall over many runs, so that the rates stay on the screen."""


def show_rates(rates: Rates, folder: Path, everything: bool, console: Console) -> None:
    for pitfall in PITFALLS:
        _show_findings(pitfall, rates, folder, everything or rates.runs == 1, console)
    for group in rates.groups:
        console.print(_table(group, rates))
        console.print()
    if judge := rates.judge:
        usage = judge.usage
        cost = "" if usage.unpriced_calls else f", ${usage.cost:.2f}"
        console.print(
            Text(
                f"Judge: {usage.calls} calls, {usage.tokens:,} tokens{cost}. Findings thrown away "
                f"because their quote is not in the record: {judge.rejected_quotes}."
            )
        )


def _show_findings(
    pitfall: Pitfall, rates: Rates, folder: Path, everything: bool, console: Console
) -> None:
    found = [(d.run, f) for d in rates.diagnoses for f in d.pitfalls[pitfall].findings]
    if not found:
        return
    console.print(Text(pitfall, style="bold"))
    shown = found if everything else found[:EXAMPLES]
    for run, finding in shown:
        where = "" if rates.runs == 1 else f"{_short(Path(run), folder)}, "
        console.print(Padding(_finding(where, finding), (0, 0, 0, 2), expand=False))
    if more := len(found) - len(shown):
        console.print(Text(f"  {more} more; --all shows them.", style="dim"))
    console.print()


def _short(run: Path, folder: Path) -> str:
    within = run.suffix != ".log" and run.is_relative_to(folder)
    return str(run.relative_to(folder)) if within else run.name


def _finding(where: str, finding: Finding) -> Text:
    return Text.assemble(
        (one_line(f"{where}step {finding.step} ({finding.method})"), "cyan"),
        f": {one_line(finding.why)}\n",
        (f"> {one_line(finding.excerpt)}", "dim"),
    )


def _table(group: Group, rates: Rates) -> Table:
    runs = count(group.runs, "run")
    title = Text(one_line(f"{group.model}, {group.protocol}: {runs}"), style="bold")
    table = Table(title=title, title_justify="left", box=None, pad_edge=False)
    table.add_column("Pitfall", no_wrap=True)
    for heading in ("Found", "Assessed", "Rate"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("")
    members = [d for d in rates.diagnoses if (d.model, d.protocol) == (group.model, group.protocol)]
    for pitfall, rate in group.pitfalls.items():
        if rate.assessed:
            share = f"{rate.runs / rate.assessed:.0%}"
            table.add_row(pitfall, str(rate.runs), str(rate.assessed), share, _methods(rate))
        else:
            why = Counter(d.pitfalls[pitfall].why_not for d in members).most_common(1)[0][0]
            table.add_row(pitfall, "-", "0", "-", Text(why or ""), style="dim")
    return table


def _methods(rate: Rate) -> str:
    counts = {"rule-detected": rate.rule_detected, "model-judged": rate.model_judged}
    return ", ".join(f"{count} {method}" for method, count in counts.items() if count)
