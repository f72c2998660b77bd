"""The learned part of the analysis: for each piece of evidence, a curve that says what it adds.

`benchmarks/fit.py` fits the curves and writes them to `scorer.json`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from rca_agents.analysis.comparison import Features
from rca_agents.analysis.stats.shift import Values

FILE = Path(__file__).with_name("scorer.json")


@dataclass(frozen=True)
class Curve:
    says: str
    slope: int
    """1 if more of it can only count for, -1 if only against, and 0 if either."""
    at: Sequence[float]
    adds: Sequence[float]
    """The log-odds at each of the values `at`. Evidence that is absent reads 0, and adds 0."""


Model = Mapping[str, Curve]
Scorer = Mapping[str, Model]
"""`cause` scores a sign, `fault` the whole system, and `right` the first suspect's lead."""


@cache
def shipped() -> Scorer:
    models = json.loads(FILE.read_text(encoding="utf-8"))
    return {part: {n: Curve(**c) for n, c in model.items()} for part, model in models.items()}


def contributions(model: Model, rows: Sequence[Features]) -> Values:
    """A row for each of the `rows`, and a column for each curve."""
    given = ([row.get(name, float(name == "prior")) for row in rows] for name in model)
    pairs = zip(given, model.values(), strict=True)
    return np.column_stack([np.interp(values, curve.at, curve.adds) for values, curve in pairs])


def chance(model: Model, features: Features) -> float:
    return float(1 / (1 + np.exp(-contributions(model, [features]).sum())))
