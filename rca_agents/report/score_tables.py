"""The scores of a batch or an ablation, as tables in the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rca_agents import phrases
from rca_agents.evaluation.comparison import ACCURACIES, EFFORTS
from rca_agents.evaluation.results import (
    AblationResult,
    Accuracy,
    Arm,
    Baseline,
    BatchResult,
    Difference,
    Estimate,
    Summary,
)
from rca_agents.report import wording

_FAILURES_NAMED = 5
_PIPED_WIDTH = 120
_MEASURE_WIDTH, _VARIANT_WIDTH = 32, 16
"""Of the columns of an ablation's table, which is split where they do not fit."""
_POINTS_OF_A_CAUSE = {"component", "service", "kind", "reason", "time"}
_Row = Sequence[str]


def show_batch(batch: BatchResult, console: Console) -> None:
    summary = batch.summary
    model = batch.settings.controller.name if batch.settings.controller else "no model"
    _line(console, f"{batch.dataset}: {phrases.count(summary.runs, 'case')}, {model}", "bold")
    show_summary(summary, console)
    effort = f"A run took {summary.steps:.1f} steps and {wording.duration(summary.seconds)}."
    spent = f" In all: {wording.spending(summary.usage)}." if summary.usage.calls else ""
    _line(console, effort + spent)
    if stops := {why: n for why, n in summary.stop_reasons.items() if why != "answered"}:
        _line(console, "Stopped early: " + ", ".join(f"{why} {n}" for why, n in stops.items()))
    show_notes(batch_notes(batch), console)


def batch_notes(batch: BatchResult) -> Iterator[str]:
    summary = batch.summary
    if summary.fallbacks:
        yield f"{summary.fallbacks} answered by the statistical roles, in the model's place."
    if summary.pending:
        yield f"{summary.pending} not run yet, and scored 0."
    if summary.failed:
        yield f"{summary.failed} failed, and scored 0. The same `rca run` tries them again."
    for run in [run for run in batch.cases if run.status == "failed"][:_FAILURES_NAMED]:
        yield f"{run.case.id}: {run.error}"


def show_notes(notes: Iterable[str], console: Console) -> None:
    for note in notes:
        _line(console, note, "yellow")


def show_summary(summary: Summary, console: Console) -> None:
    parts = {"all": summary.accuracy} | (summary.groups if len(summary.groups) > 1 else {})
    _table(
        console,
        ("", "solved", "strict [95%]", "partial", "best constant guess"),
        [
            (
                name,
                f"{accuracy.solved:g}/{accuracy.cases}",
                _interval(accuracy.strict),
                f"{accuracy.partial.value:.1%}",
                _both(accuracy.baselines[0]),
            )
            for name, accuracy in parts.items()
        ],
    )
    _line(console, "")
    if guess := summary.accuracy.baselines[0].detail:
        _line(
            console, f"The constant guess (strict / partial), picked with hindsight: {guess}", "dim"
        )
    # Groups that ask different kinds of question have little to be averaged over.
    tasks = summary.groups and not summary.accuracy.marks.keys() <= _POINTS_OF_A_CAUSE
    for name, accuracy in (summary.groups if tasks else {"Points met": summary.accuracy}).items():
        _line(console, f"{name}: {_marks(accuracy)}")
    if ranking := summary.ranking:
        _line(
            console,
            f"Ranking, on {phrases.count(ranking.cases, 'case')}: top-1 {ranking.top1:.1%}, "
            f"top-3 {ranking.top3:.1%}, MRR {ranking.mrr:.2f}",
        )


def show_ablation(ablation: AblationResult, console: Console) -> None:
    _line(console, f"{ablation.name}, on {ablation.dataset}", "bold")
    if ablation.description:
        _line(console, ablation.description)
    for model in dict.fromkeys(arm.model for arm in ablation.arms):
        if arms := [arm for arm in ablation.arms if arm.model == model and arm.summary.runs]:
            _line(console, "")
            _line(console, model, "bold")
            abreast = max(1, (_width(console) - _MEASURE_WIDTH) // _VARIANT_WIDTH)
            for first in range(0, len(arms), abreast):
                _show_arms(arms[first : first + abreast], console)
            _show_differences([d for d in ablation.differences if d.model == model], console)
    _line(console, "")
    show_notes(ablation.notes, console)


def _show_arms(arms: Sequence[Arm], console: Console) -> None:
    """A column for each variant, since there are more measures than variants."""
    summaries = [arm.summary for arm in arms]
    rows = [
        ("cases (runs)", *(f"{s.accuracy.cases} ({s.runs})" for s in summaries)),
        ("strict [95%]", *(_interval(s.accuracy.strict) for s in summaries)),
        ("partial [95%]", *(_interval(s.accuracy.partial) for s in summaries)),
        *_baseline_rows([s.accuracy for s in summaries], ""),
    ]
    groups = dict.fromkeys(group for s in summaries for group in s.groups)
    for group in groups if len(groups) > 1 else ():
        parts = [s.groups.get(group) for s in summaries]
        cells = (f"{a.strict.value:.1%} / {a.partial.value:.1%}" if a else "-" for a in parts)
        rows += [(f"  {group}", *cells), *_baseline_rows(parts, "    ")[1:]]
    rows += [
        ("steps per run", *(f"{s.steps:.1f}" for s in summaries)),
        ("tokens per run", *(f"{s.usage.tokens / s.runs:,.0f}" for s in summaries)),
        ("time per run", *(wording.duration(s.seconds) for s in summaries)),
        ("cost in all", *(wording.cost(s.usage) for s in summaries)),
        ("failed runs", *(str(s.failed) for s in summaries)),
    ]
    for reason in dict.fromkeys(why for s in summaries for why in s.stop_reasons):
        if reason != "answered":
            counts = (str(s.stop_reasons.get(reason, 0)) for s in summaries)
            rows.append((f"stopped: {reason}", *counts))
    for key in dict.fromkeys(key for s in summaries for key in s.pitfalls):
        rates = (s.pitfalls.get(key) for s in summaries)
        cells = (f"{rate.runs}/{rate.assessed}" if rate else "not assessed" for rate in rates)
        rows.append((key.replace("_", " "), *cells))
    _table(console, ("", *(arm.variant for arm in arms)), rows)


def _baseline_rows(accuracies: Sequence[Accuracy | None], indent: str) -> list[tuple[str, ...]]:
    """The constant guess comes first."""
    cells = [{b.name: _both(b) for b in a.baselines} if a else {} for a in accuracies]
    names = dict.fromkeys(name for of_arm in cells for name in of_arm)
    return [(indent + name, *(of_arm.get(name, "-") for of_arm in cells)) for name in names]


def _show_differences(differences: Sequence[Difference], console: Console) -> None:
    """Accuracy always; effort and pitfalls only where they clearly differ."""
    shown = [d for d in differences if d.measure in ACCURACIES or d.finding in ("higher", "lower")]
    rows = []
    for variant in dict.fromkeys(d.variant for d in differences):
        rows.append((variant, "", "", ""))
        rows += [
            (f"  {d.measure.replace('_', ' ')}", _change(d), _p_value(d.p_value), d.finding)
            for d in shown
            if d.variant == variant
        ]
    if rows:
        header = (f"against {shown[0].baseline}, by case", "difference [95%]", "p", "")
        _table(console, header, rows, left=(0, 3))


def _p_value(p: float | None) -> str:
    if p is None:
        return "-"
    return f"{p:.3f}" if p >= 0.001 else "<0.001"


def _change(difference: Difference) -> str:
    if (estimate := difference.difference) is None:
        return "-"
    values = (estimate.value, estimate.low, estimate.high)
    if difference.measure not in EFFORTS:
        return "{:+.1f} pp [{:+.0f}, {:+.0f}]".format(*(100 * value for value in values))
    digits = {"tokens": 0, "cost": 3}.get(difference.measure, 1)
    return "{} [{}, {}]".format(*(f"{value:+.{digits}f}" for value in values))


def _marks(accuracy: Accuracy) -> str:
    def beside(mark: str) -> str:
        rivals = [f"{b.name} {b.marks[mark]:.1%}" for b in accuracy.baselines[1:]]
        return f" ({', '.join(rivals)})" if rivals else ""

    return "; ".join(f"{mark} {mean:.1%}{beside(mark)}" for mark, mean in accuracy.marks.items())


def _interval(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} [{estimate.low * 100:.0f}, {estimate.high * 100:.0f}]"


def _both(baseline: Baseline) -> str:
    return f"{baseline.strict:.1%} / {baseline.partial:.1%}"


def _width(console: Console) -> int:
    return console.width if console.is_terminal else _PIPED_WIDTH


def _line(console: Console, text: str, style: str = "") -> None:
    console.print(_text(console, text, style), soft_wrap=True)


def _text(console: Console, text: str, style: str = "") -> Text:
    indent = text[: len(text) - len(text.lstrip(" "))]
    encoded = (indent + wording.one_line(text)).encode(console.encoding, "backslashreplace")
    return Text(encoded.decode(console.encoding), style)


def _table(
    console: Console, header: _Row, rows: Iterable[_Row], left: Sequence[int] = (0,)
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for index, name in enumerate(header):
        heading = _text(console, name)
        table.add_column(heading, justify="left" if index in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(_text(console, cell) for cell in row))
    console.width = _width(console)
    console.print()
    console.print(table)
