"""The shipped curves, and the script that fits them."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from benchmarks.curves import Curves, choice
from rca_agents.analysis.rankers.scorer import contributions, shipped

EVIDENCE = tomllib.loads((Path(__file__).parents[2] / "benchmarks/evidence.toml").read_text())


@pytest.mark.parametrize("part", EVIDENCE)
def test_the_shipped_curves_are_those_listed_and_keep_their_direction(part):
    model = shipped()[part]
    assert {name: [c.slope, c.says] for name, c in model.items()} == EVIDENCE[part]
    for name, curve in model.items():
        assert (curve.slope * np.diff(curve.adds) >= 0).all(), name
        assert np.interp(0, curve.at, curve.adds) == pytest.approx(0, abs=0.02), name


def test_fitting_finds_what_tells_and_cannot_turn_a_curve_over():
    random = np.random.default_rng(0)
    telling = random.random((300, 4))
    rows = [{"telling": x, "misleading": 1 - x, "noise": random.random()} for x in telling.ravel()]
    right = (telling == telling.max(axis=1, keepdims=True)).ravel()
    evidence = {"prior": (0, ""), "telling": (1, ""), "misleading": (1, ""), "noise": (1, "")}
    loss = choice(np.arange(1200), np.arange(1200) // 4, right, np.full(300, 1 / 300))
    model = Curves(evidence, rows, 4, 1.0).fit(loss, 0.001)
    assert model["telling"].adds[-1] > 5
    assert (model["misleading"].adds[-1], model["noise"].adds[-1] < 1) == (0, True)
    picked = contributions(model, rows).sum(axis=1).reshape(300, 4).argmax(axis=1)
    assert (picked == telling.argmax(axis=1)).mean() > 0.9
