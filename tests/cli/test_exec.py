import json
import os

import pytest

METRICS = "time,component,name,value\n" + "".join(
    f"2026-03-05T06:{minute:02}:00Z,cart,cpu,{minute}\n" for minute in range(30)
)


@pytest.fixture
def run(rca, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "metrics.csv").write_text(METRICS)

    def run(cells, *flags, **environment):
        paths = [tmp_path / f"cell{number}.py" for number in range(len(cells))]
        for path, code in zip(paths, cells, strict=True):
            if code is not None:
                path.write_bytes(code if isinstance(code, bytes) else code.encode())
        return rca("exec", tmp_path / "data", *paths, *flags, env=os.environ | environment)

    return run


def test_each_cell_gets_a_line_and_the_tables_survive_a_restart(run):
    count = "print(start.minute, end.minute, chr(0x2028)); metrics.collect().height"
    cells = ["x = 1", "x / 0", "b = b'x' * 400 * 2**20", count.encode("utf-16")]
    done = run(cells, "--memory-limit", "300M", "--json")
    assert done.returncode == 0, done.stderr
    results = list(map(json.loads, done.stdout.splitlines()))
    assert [r["status"] for r in results] == ["ok", "error", "out_of_memory", "ok"]
    assert [r["restarted"] for r in results] == [False, False, True, False]
    assert "ZeroDivisionError" in results[1]["traceback"]
    assert results[2]["lost_variables"] == ["x"]
    assert results[3]["output"] == "0 29 \u2028\n30"


def test_no_isolation_needs_the_flag(run):
    cells = ["print('\\x1b]0;title\\x07from', start.minute)"]
    refused = run(cells, "--json", RCA_ISOLATION="none")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--unsafe-no-sandbox" in refused.stderr
    done = run(cells, "--unsafe-no-sandbox", "--start", "2026-03-05T06:10Z", RCA_ISOLATION="none")
    assert "cell0.py: ok" in done.stdout
    assert "from 10" in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("cell", "flags", "told"),
    [
        (None, [], "cell0.py: No such file"),
        (b"\xff\xd8\xff", [], "not UTF-8"),
        pytest.param("#" * (2**20 + 1), [], "over 1 MiB", id="too large"),
        ("1", ["--timeout", "0"], "--timeout"),
        ("1", ["--start", "2027-01-01T00:00Z"], "is empty"),
    ],
)
def test_bad_input_gets_one_line(run, cell, flags, told):
    done = run([cell], *flags)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert told in done.stderr
