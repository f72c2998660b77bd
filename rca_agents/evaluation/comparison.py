"""Each variant against the first, with the same model, paired by case."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from statistics import fmean

from rca_agents.evaluation.intervals import ALPHA, adjusted, mean_difference, sign_flip_test
from rca_agents.evaluation.results import Arm, CaseResult, Difference, Finding
from rca_agents.evaluation.summary import by_case

ENOUGH_CASES = 30
"""With fewer, even a gap of twenty points is usually missed, so a null result says nothing."""

_Measure = Callable[[CaseResult], float | None]
"""None where a run has no value."""


def _if_finished(measure: _Measure) -> _Measure:
    """A run that broke off would look cheap and quick."""
    return lambda run: measure(run) if run.status == "finished" else None


def _pitfall(key: str) -> _Measure:
    return lambda run: run.pitfalls.get(key)


ACCURACIES: dict[str, _Measure] = {
    "strict": lambda run: run.score == 1,
    "partial": lambda run: run.score,
}
EFFORTS: dict[str, _Measure] = {
    "steps": _if_finished(attrgetter("steps")),
    "tokens": _if_finished(attrgetter("usage.tokens")),
    "cost": _if_finished(lambda run: None if run.usage.unpriced_calls else run.usage.cost),
    "seconds": _if_finished(attrgetter("seconds")),
}


def compare(arms: Sequence[Arm]) -> tuple[Difference, ...]:
    pitfalls = {key: _pitfall(key) for arm in arms for key in arm.summary.pitfalls}
    differences = []
    for model in dict.fromkeys(arm.model for arm in arms):
        baseline, *variants = (arm for arm in arms if arm.model == model)
        for name, measure in (ACCURACIES | EFFORTS | pitfalls).items():
            differences += _differences(baseline, variants, name, measure)
    return tuple(differences)


def _differences(
    baseline: Arm, variants: Sequence[Arm], name: str, measure: _Measure
) -> list[Difference]:
    before = _case_means(baseline, measure)
    paired = [
        [mean - before[case] for case, mean in _case_means(arm, measure).items() if case in before]
        for arm in variants
    ]
    p_values = adjusted([sign_flip_test(pairs) for pairs in paired])
    return [
        Difference(
            model=arm.model,
            variant=arm.variant,
            baseline=baseline.variant,
            measure=name,
            cases=len(pairs),
            difference=(
                mean_difference(pairs, of_shares=name not in EFFORTS) if len(pairs) > 1 else None
            ),
            p_value=p_value if len(pairs) > 1 else None,
            finding=_finding(pairs, p_value),
        )
        for arm, pairs, p_value in zip(variants, paired, p_values, strict=True)
    ]


def _case_means(arm: Arm, measure: _Measure) -> dict[str, float]:
    """The repeats of a case share its difficulty, so together they are one observation."""
    runs = (run for batch in arm.repeats for run in batch.cases if run.status != "pending")
    means = {}
    for case, repeats in by_case(runs).items():
        if values := [value for run in repeats if (value := measure(run)) is not None]:
            means[case] = fmean(values)
    return means


def _finding(pairs: Sequence[float], p_value: float) -> Finding:
    if p_value < ALPHA:
        return "higher" if sum(pairs) > 0 else "lower"
    return "no clear difference" if len(pairs) >= ENOUGH_CASES else "too few cases to tell"
