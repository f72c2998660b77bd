"""Fits an additive model of piecewise linear curves, each monotone where sense says so."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from rca_agents.analysis.rankers.scorer import Curve

Rows = Sequence[Mapping[str, float]]
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From the rows' scores to the loss, and its slope for each."""
SMOOTH = 3.0
"""A bend in a curve costs this many times as much as a step away from the straight line."""
_SHARPNESS = 3.0
"""While fitting, a hypothesis scores a soft maximum of its signs."""


class Curves:
    def __init__(
        self, evidence: Mapping[str, tuple[int, str]], rows: Rows, pieces: int, rise: float
    ) -> None:
        """Where the cases say nothing, a curve is a straight line that adds `rise` in all."""
        self._evidence, self._knots = evidence, {}
        columns, slopes, straight = [], [], []
        for name, (slope, _) in evidence.items():
            values = np.array([row.get(name, name == "prior") for row in rows], float)
            low, high = np.quantile(values[values != 0], (0.01, 0.99)) if values.any() else (0, 1)
            steps = pieces if len(np.unique(values)) > 2 else 1
            knots = np.linspace(min(0, low), max(0, high), steps + 1)
            self._knots[name] = knots = np.unique(knots.round(2))
            for left, right in pairwise(knots):
                part = np.interp(values, (left, right), (0, 1)) - np.interp(
                    0, (left, right), (0, 1)
                )
                columns.append(part.astype(np.float32))
                slopes.append(slope)
                straight.append(slope * rise / (len(knots) - 1))
        self._basis = np.column_stack(columns)
        self._bounds = [{1: (0, None), -1: (None, 0), 0: (None, None)}[s] for s in slopes]
        owners = np.repeat(np.arange(len(evidence)), [len(k) - 1 for k in self._knots.values()])
        self._neighbours = owners[1:] == owners[:-1]
        self._straight = self._start = np.array(straight)

    def fit(self, loss: Loss, ridge: float) -> dict[str, Curve]:
        pull = np.r_[0, np.full(len(self._straight) - 1, ridge)]  # The prior is free.

        def total(steps: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = loss((self._basis @ steps.astype(np.float32)).astype(float))
            off = steps - self._straight
            bends = SMOOTH * ridge * np.diff(steps) * self._neighbours
            value += (pull @ off**2 + bends @ np.diff(steps)) / 2
            held = pull * off - np.diff(bends, prepend=0, append=0)
            return value, slope.astype(np.float32) @ self._basis + held

        best = minimize(total, self._start, jac=True, bounds=self._bounds, options={"ftol": 1e-6})
        self._start = best.x
        curves, steps = {}, iter(best.x)
        for name, knots in self._knots.items():
            adds = np.cumsum([0, *(next(steps) for _ in knots[1:])])
            adds = (adds - np.interp(0, knots, adds)).round(2) + 0.0
            slope, says = self._evidence[name]
            curves[name] = Curve(says, slope, knots.tolist(), adds.tolist())
        return curves


def logistic(truth: np.ndarray, weights: np.ndarray) -> Loss:
    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        value = weights @ np.logaddexp(0, np.where(truth, -scores, scores))
        return value, weights * (expit(scores) - truth)

    return loss


def choice(
    hypothesis: np.ndarray, case: np.ndarray, right: np.ndarray, weights: np.ndarray
) -> Loss:
    """Each row's hypothesis; each hypothesis' case, and whether it is right; each case's weight.

    Every case also has the hypothesis that the cause shows nothing, with the score 0.
    """
    firsts = np.flatnonzero(np.diff(hypothesis, prepend=-1))
    none = np.bincount(case, right, len(weights)) == 0

    def loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        top = np.maximum.reduceat(scores, firsts)
        within = np.exp(_SHARPNESS * (scores - top[hypothesis]))
        sums = np.add.reduceat(within, firsts)
        odds = np.exp(top + np.log(sums) / _SHARPNESS)
        every = 1 + np.bincount(case, odds, len(weights))
        good = none + np.bincount(case, odds * right, len(weights))
        slope = weights[case] * odds * (1 / every[case] - right / good[case])
        return weights @ np.log(every / good), (slope / sums)[hypothesis] * within

    return loss
