import json
import math
import shutil
from pathlib import Path

import pytest

from rca_agents.errors import InputError
from rca_agents.schema.event import Coded, Concluded, RunSummary
from rca_agents.schema.evidence import Claim
from rca_agents.schema.message import Conclusion, ProposedCause
from rca_agents.store.files import held, write_atomically
from rca_agents.store.run import append_event, read_run

FORMAT_1 = Path(__file__).parent / "format-1"
"""Written by the first release. Never regenerate it: every later release must open it whole."""


@pytest.fixture
def run(tmp_path):
    return Path(shutil.copytree(FORMAT_1, tmp_path / "run"))


def holds(now, stored):
    """Whether everything that was stored is still there. Later versions may add keys."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_a_run_of_format_1_opens_whole():
    stored = [json.loads(line) for line in (FORMAT_1 / "events.jsonl").read_text().splitlines()]
    summary = (FORMAT_1 / "run.json").read_text()

    assert holds([event.model_dump(mode="json") for event in read_run(FORMAT_1).events], stored)
    assert len({event["type"] for event in stored}) == 10
    assert holds(
        RunSummary.model_validate_json(summary).model_dump(mode="json"), json.loads(summary)
    )


def test_a_run_of_format_1_is_still_reported_and_diagnosed(rca, tmp_path):
    assert rca("report", FORMAT_1, "--html", tmp_path / "page.html").returncode == 0
    assert "cart" in (tmp_path / "page.html").read_text()
    assert json.loads(rca("diagnose", FORMAT_1, "--json").stdout)["runs"] == 1


def test_a_line_cut_by_a_kill_is_dropped_and_written_over(run):
    whole = read_run(run).events
    with (run / "events.jsonl").open("a") as file:
        file.write('{"type": "coded", "co')

    assert read_run(run).events == whole
    append_event(run, Coded(code="1"))
    assert read_run(run).events[:-1] == whole


def test_an_outside_controllers_absurd_figure_leaves_a_record_that_opens(run):
    claim = Claim(component="a", signal="metrics", name="b", direction="up", value=math.inf)
    cause = ProposedCause(component="a", kind="cpu", reason="", claims=(claim,))

    append_event(
        run, Concluded(conclusion=Conclusion(verdict="fault", causes=(cause,)), by="model")
    )

    assert read_run(run).events[-1].conclusion.causes == (cause,)
    with pytest.raises(ValueError, match="year is out of range"):
        ProposedCause(component="a", kind="cpu", reason="", time="0001-01-01T00:00:00+08:00")


def test_a_damaged_line_is_named(run):
    with (run / "events.jsonl").open("r+b") as file:
        file.write(b"\0\0")

    with pytest.raises(InputError, match=r"events\.jsonl: line 1 is damaged"):
        read_run(run)


def test_a_newer_format_asks_for_an_upgrade(run):
    (run / "run.json").write_text('{"format": 99}')

    with pytest.raises(InputError, match="Upgrade"):
        read_run(run)


def test_a_second_writer_is_refused(tmp_path):
    with held(tmp_path), pytest.raises(InputError, match="another command"), held(tmp_path):
        pass


def test_a_write_that_fails_keeps_the_old_content(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "run.json", "old")
    monkeypatch.setattr("os.fsync", full)

    with pytest.raises(OSError, match=r"run\.json"):
        write_atomically(tmp_path / "run.json", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
