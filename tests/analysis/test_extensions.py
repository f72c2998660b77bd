"""A ranker, a detector and a vocabulary of one's own, through the real command."""

import json
import os

import pytest

from rca_agents.store.run import read_run
from tests.support.made_telemetry import at, graph, metrics, step, toolkit

PACKAGE = """
import polars as pl
from rca_agents.ext import Finding, Suspect

class Certificates:
    def detect(self, context):
        left = context.table("metrics").filter(pl.col("name") == "cert_days_left")
        expired = left.filter(pl.col("value") <= 0).select("component").unique()
        for component in expired.collect()["component"]:
            text = "Its certificate has expired"
            yield Finding.stated(component, "metrics", "expired", text, strength=0.95,
                                 action="Renew the certificate of {component}.")

class Weakest:
    def rank(self, findings, context):
        last = min((f for f in findings if f.strength > 0.3), key=lambda f: f.strength)
        return [Suspect(component=last.component, service=last.component, kind="other",
                        reason="It is the weakest", score=0.7, readings=(last.reading(),))]
"""
CALM = {(name, "latency_ms"): 20 for name in ("web", "cart", "db")}


@pytest.fixture
def investigate(rca, tmp_path):
    def run(series, *flags):
        (tmp_path / "acme.py").write_text(PACKAGE)
        (tmp_path / "data").mkdir()
        metrics(CALM | series).write_csv(tmp_path / "data" / "metrics.csv")
        window = ("--start", at(0).isoformat(), "--end", at(30).isoformat())
        flags = (*window, "--out", tmp_path / "run", "--json", *flags)
        return rca("investigate", tmp_path / "data", *flags, env=os.environ | paths)

    paths = {"PYTHONPATH": str(tmp_path)}
    return run


def test_a_detector_from_another_package_names_a_verified_cause(investigate, tmp_path):
    done = investigate({("db", "cert_days_left"): 0}, "--detector", "acme:Certificates")
    answer = json.loads(done.stdout)
    assert [(c["service"], c["established"]) for c in answer["causes"]] == [("db", True)]
    assert answer["next_action"]["action"] == "Renew the certificate of db."
    stored = read_run(tmp_path / "run").started.method.parameters
    assert stored["abnormal"] == 0.3


def test_a_ranker_from_another_package_decides(investigate):
    slow = {("web", "latency_ms"): step(20, 60), ("db", "latency_ms"): step(20, 900)}
    answer = json.loads(investigate(slow, "--ranker", "acme:Weakest").stdout)
    assert (answer["causes"][0]["service"], answer["confidence"]) == ("web", 0.7)


def test_the_z_score_ranker_blames_the_largest_deviation_whatever_it_means(investigate):
    odd = {("web", "threads"): step(2, 900), ("db", "latency_ms"): step(20, 200)}
    answer = json.loads(investigate(odd, "--ranker", "zscore").stdout)
    assert answer["ranking"][0]["service"] == "web"


def test_a_vocabulary_tells_what_a_name_means(investigate, tmp_path):
    terms = tmp_path / "terms.toml"
    terms.write_text('[[metric]]\nmatch = "^shards$"\nmeans = "alive"\naction = "Rejoin it."\n')
    answer = json.loads(investigate({("db", "shards"): step(8, 3)}, "--vocabulary", terms).stdout)
    assert (answer["causes"][0]["kind"], answer["next_action"]["action"]) == ("crash", "Rejoin it.")


def test_an_unknown_ranker_is_refused_with_the_choices(investigate):
    done = investigate({}, "--ranker", "best")
    assert done.returncode == 2
    assert "causal, zscore or package.module:object" in done.stderr


def test_examine_shows_the_rule_that_fired(tmp_path):
    slow = {(name, "latency_ms"): step(20, 400) for name in ("cart", "db")}
    tk = toolkit(tmp_path, {"metrics": metrics(slow), "calls": graph(("cart", "db"))})
    assert tk.survey().suspects[1].rules[0].startswith("callee: cart depends on db")
    assert "Rule callee: cart depends on db" in str(tk.examine("cart"))
