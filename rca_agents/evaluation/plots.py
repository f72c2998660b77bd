"""An ablation's figures, as PNG files for a paper or a slide."""

import io
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rca_agents.evaluation.comparison import ACCURACIES
from rca_agents.evaluation.results import AblationResult, Arm, Estimate, Summary

_INK, _FAINT = "#1f5fa8", "#777777"
_EFFORTS: dict[str, Callable[[Summary], float]] = {
    "steps": lambda summary: summary.steps,
    "tokens": lambda summary: summary.usage.tokens / summary.runs,
    "cost (US$)": lambda summary: summary.usage.cost / summary.runs,
    "seconds": lambda summary: summary.seconds,
}


def write_plots(ablation: AblationResult) -> None:
    arms = [arm for arm in ablation.arms if arm.summary.runs]
    folder = ablation.folder / "plots"
    folder.mkdir(exist_ok=True)
    drawn = {
        "accuracy": _accuracy(arms),
        "differences": _differences(ablation),
        "effort": _effort(arms),
        "pitfalls": _pitfalls(arms),
    }
    for name, figure in drawn.items():
        if figure:
            figure.suptitle(_plain(f"{ablation.name} on {ablation.dataset}"), fontweight="bold")
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=150)
            (folder / f"{name}.png").write_bytes(image.getvalue())


def _accuracy(arms: Sequence[Arm]) -> Figure | None:
    if not arms:
        return None
    figure, panels = _rows([_name(arm.variant, arm.model) for arm in arms], len(ACCURACIES))
    constant = arms[0].summary.accuracy.baselines[0]
    for axes, measure in zip(panels, ACCURACIES, strict=True):
        _intervals(axes, [getattr(arm.summary.accuracy, measure) for arm in arms])
        axes.axvline(getattr(constant, measure), color=_FAINT, linestyle="--", label=constant.name)
        axes.set(xlim=(-0.02, 1.02), xlabel=f"{measure} accuracy, with 95% interval")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", frameon=False)
    return figure


def _differences(ablation: AblationResult) -> Figure | None:
    shown = [
        [(d, d.difference) for d in ablation.differences if d.measure == measure and d.difference]
        for measure in ACCURACIES
    ]
    if not shown[0]:
        return None
    names = [_name(f"{d.variant} − {d.baseline}", d.model) for d, _ in shown[0]]
    figure, panels = _rows(names, len(ACCURACIES))
    for axes, measure, rows in zip(panels, ACCURACIES, shown, strict=True):
        _intervals(axes, [estimate for _, estimate in rows])
        axes.axvline(0, color=_FAINT)
        axes.set(xlabel=f"difference in {measure} accuracy, paired by case")
    return figure


def _effort(arms: Sequence[Arm]) -> Figure | None:
    means = {name: [mean(arm.summary) for arm in arms] for name, mean in _EFFORTS.items()}
    means = {name: values for name, values in means.items() if any(values)}
    if not means:
        return None
    figure, panels = _rows([_name(arm.variant, arm.model) for arm in arms], len(means))
    for axes, (name, values) in zip(panels, means.items(), strict=True):
        bars = axes.barh(range(len(arms)), values, height=0.5, color=_INK)
        axes.bar_label(bars, [f"{v:,.0f}" if v >= 100 else f"{v:.3g}" for v in values], padding=3)
        axes.set(xlabel=f"{name} per run", xticks=[], xlim=(0, 1.3 * max(values)))
    return figure


def _pitfalls(arms: Sequence[Arm]) -> Figure | None:
    keys = list(dict.fromkeys(key for arm in arms for key in arm.summary.pitfalls))
    if not keys:
        return None
    figure = Figure(figsize=(4.5 + 1.3 * len(arms), 1.8 + 0.35 * len(keys)), layout="constrained")
    axes = figure.subplots()
    rates = [[arm.summary.pitfalls.get(key) for arm in arms] for key in keys]
    shares = [[rate.runs / rate.assessed if rate else 0.0 for rate in row] for row in rates]
    axes.imshow(shares, cmap="Oranges", vmin=0, vmax=1.6, aspect="auto")
    for y, row in enumerate(rates):
        for x, rate in enumerate(row):
            text = f"{rate.runs}/{rate.assessed}" if rate else "not assessed"
            axes.text(x, y, text, ha="center", va="center", fontsize=9)
    axes.set_xticks(range(len(arms)), [_name(arm.variant, arm.model) for arm in arms], fontsize=8)
    axes.set_yticks(range(len(keys)), [key.replace("_", " ") for key in keys])
    axes.set_xlabel("runs with the pitfall / runs assessed (rule-detected)")
    return figure


def _rows(names: Sequence[str], panels: int) -> tuple[Figure, list[Any]]:
    """Panels side by side, which share one row for each name."""
    figure = Figure(figsize=(10, 1.7 + 0.5 * len(names)), layout="constrained")
    row = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    row[0].set_yticks(range(len(names)), names)
    row[0].set_ylim(len(names) - 0.5, -0.5)
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def _intervals(axes: Axes, estimates: Sequence[Estimate]) -> None:
    rows = range(len(estimates))
    axes.hlines(rows, [e.low for e in estimates], [e.high for e in estimates], color=_INK)
    axes.plot([e.value for e in estimates], rows, "o", color=_INK)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _name(variant: str, model: str) -> str:
    return _plain(f"{variant}\n{model}")


def _plain(text: str) -> str:
    """Matplotlib reads what stands between dollar signs as mathematics."""
    return text.replace("$", r"\$")
