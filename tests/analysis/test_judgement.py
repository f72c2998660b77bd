"""Size, chance, time and pods: what makes a change a fault, and how sure the verdict is."""

import numpy as np
import pytest

from tests.support.made_telemetry import at, graph, logs, metrics, placed, step, toolkit

CALM = {(name, "latency_ms"): 20 for name in ("web", "cart", "db")}


@pytest.fixture
def survey(tmp_path):
    return lambda **tables: toolkit(tmp_path, tables).survey()


def answer(found):
    return found.suspects[0].service if found.verdict == "fault" else found.verdict


@pytest.mark.parametrize(
    "bystander",
    [
        {("db", "cpu_throttled_ratio"): step(0, 0.001)},
        {("db", "memory_buffer_bytes"): step(1_000, 20_000)},
        {("db", "memory_rss_bytes"): step(1_000, 20_000)},
    ],
)
def test_a_slight_change_does_not_explain_an_outage(survey, bystander):
    slow = {("cart", "latency_ms"): step(8, 8000)}
    assert answer(survey(metrics=metrics(CALM | slow | bystander))) == "cart"


@pytest.mark.parametrize(
    "series",
    [
        {("cart", "error_ratio"): step(0, 1)},
        {("cart", "errors"): step(0, 400, 10, 11)},
        {("cart", "requests_per_second"): step(8, 0)},
        {("cart", "memory_rss_mb"): lambda now: 50 + 20 * max(0, now - 10)},
    ],
)
def test_a_large_effect_is_a_fault(survey, series):
    assert answer(survey(metrics=metrics(CALM | series, noise=0))) == "cart"


def test_a_log_of_nothing_but_errors_needs_no_baseline(survey):
    errors = logs(lambda minute: [("cart", "ERROR", "ledger is corrupt")], first=0)
    assert answer(survey(logs=errors)) == "cart"


@pytest.mark.parametrize("seed", range(3))
def test_a_fleet_of_healthy_heavy_tailed_services_is_quiet(survey, seed):
    random = np.random.default_rng(seed)
    fleet = {(f"s{n}", "latency_ms"): lambda now: random.lognormal(3, 0.7) for n in range(150)}
    assert answer(survey(metrics=metrics(fleet))) == "no_fault"


@pytest.mark.parametrize(("days", "expected"), [(3, "no_fault"), (0, "cart")])
def test_what_earlier_days_show_at_this_hour_is_no_fault(survey, days, expected):
    def latency(now):
        return 90 if 10 <= now % 1440 < 200 and now >= -1440 * days else 20

    assert answer(survey(metrics=metrics({("cart", "latency_ms"): latency}, -4400))) == expected


def test_a_fault_that_began_before_the_window_is_dated_there(survey):
    found = survey(metrics=metrics(CALM | {("cart", "latency_ms"): step(20, 400, -40)}))
    assert (answer(found), found.suspects[0].onset) == ("cart", at(-40))


@pytest.mark.parametrize(("name", "then"), [("widgets", 1), ("widgets", 900), ("latency_ms", 900)])
def test_a_return_to_normal_is_no_fault(survey, name, then):
    recovered = {("cart", name): step(100, then, -25, 1)}
    assert answer(survey(metrics=metrics(recovered, first=-120))) == "no_fault"


def pods(**lives):
    """Each pod of cart, with the minutes in which it runs and its latency."""
    series = {
        (f"cart-{pod}", "latency_ms"): step(None, level, born, gone)
        for pod, (born, gone, level) in lives.items()
    }
    rows = [(f"cart-{pod}", "cart", None) for pod in lives]
    others = {(name, "latency_ms"): 20 for name in ("web", "db")}
    return {"metrics": metrics(others | series), "components": placed(*rows)}


@pytest.mark.parametrize(
    ("lives", "expected"),
    [
        ({"old": (-99, 10, 20), "new": (9, 99, 20)}, "no_fault"),
        ({"one": (-99, 10, 20), "two": (-99, 99, 20)}, "no_fault"),
        ({"old": (-99, 10, 20), "new": (9, 99, 300)}, "cart"),
        ({"one": (-99, 10, 20), "two": (-99, 10, 20)}, "cart"),
    ],
)
def test_a_pod_is_judged_beside_its_siblings_and_its_predecessor(survey, lives, expected):
    assert answer(survey(**pods(**lives))) == expected


def test_an_error_that_every_service_writes_is_not_news_in_one(survey):
    def lines(minute):
        writers = ["web", "db", *["cart"] * int(minute >= 10)]
        hangups = [(name, "ERROR", "client closed the connection") for name in writers]
        return [(name, "INFO", "served") for name in ("web", "db", "cart")] + hangups

    assert answer(survey(logs=logs(lines))) == "no_fault"


def test_twins_are_said_to_be_twins_with_what_would_settle_it(survey):
    slow = {(name, "latency_ms"): step(20, 400) for name in ("cart", "db")}
    found = survey(metrics=metrics(CALM | slow, noise=0))
    assert (found.verdict, found.confidence) == ("inconclusive", None)
    assert any("cannot tell cart and db apart" in note for note in found.notes)
    assert "call graph" in found.missing[0]


def test_the_call_graph_settles_it(survey):
    slow = {(name, "latency_ms"): step(20, 400) for name in ("cart", "db")}
    found = survey(metrics=metrics(CALM | slow, noise=0), calls=graph(("cart", "db")))
    assert (answer(found), found.missing) == ("db", ())
    assert found.confidence > 0.8


@pytest.mark.parametrize(("level", "verdict"), [(20, "inconclusive"), (step(20, 400), "fault")])
def test_a_hole_forbids_no_fault_and_lowers_the_confidence(tmp_path, level, verdict):
    tables = {"metrics": metrics(CALM | {("cart", "latency_ms"): level})}
    whole = toolkit(tmp_path / "whole", tables).survey()
    holed = toolkit(tmp_path / "holed", tables, holes=("db.log was not read.",)).survey()
    assert holed.verdict == verdict
    assert (holed.confidence or 0) < whole.confidence
