import json

from tests.support.files import METRICS, write


def test_it_shows_what_was_understood_and_what_was_not(rca, tmp_path):
    write(tmp_path, {"m.csv": METRICS + "torn\n", "odd\x1b[2J.csv": "a,b\n1,2\n"})
    text = rca("inspect", tmp_path, "--timezone", "Asia/Tokyo").stdout
    for expected in (
        "times in Asia/Tokyo",
        "2026-03-15 21:00:00 to 2026-03-15 21:02:00",
        "Components (2): café and cart",
        "m.csv: 1 malformed",
        "odd [2J.csv: no time column among: a, b",
    ):
        assert expected in text

    found = json.loads(rca("inspect", tmp_path, "--json").stdout)
    assert found["signals"]["metrics"] == {
        "rows": 3,
        "first": "2026-03-15T12:00:00Z",
        "last": "2026-03-15T12:02:00Z",
    }
    assert found["files"]["m.csv"]["columns"]["name"] == "metric"


def test_an_ambiguous_date_names_the_flag_that_settles_it(rca, tmp_path):
    write(tmp_path, {"m.csv": "time,cart_cpu\n03/05/2026 06:40,1\n"})
    refused = rca("inspect", tmp_path)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "--date-order" in refused.stderr
    assert "2026-05-03 06:40" in rca("inspect", tmp_path, "--date-order", "dmy").stdout
