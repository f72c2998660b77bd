from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rca_agents.errors import InputError
from rca_agents.telemetry.tabular.timestamps import Timestamps

INDIA = timezone(timedelta(hours=5, minutes=30))
SPELLINGS = [
    lambda t: t.isoformat(),
    lambda t: t.astimezone(INDIA).isoformat(" ", "milliseconds"),
    lambda t: f"{t:%Y-%m-%dT%H:%M:%S}.000000000Z",
    lambda t: f"{t:%Y-%m-%d %H:%M:%S} +0000 UTC m=+1.5",
    lambda t: f"{t:%Y-%m-%d %H:%M:%S},000 UTC",
    lambda t: f"{t:%a, %d %b %Y %H:%M:%S} GMT",
    lambda t: f"{t.astimezone(INDIA):%Y-%m-%d %H:%M:%S}",
    lambda t: f"{t.astimezone(INDIA):%Y/%m/%d %H:%M:%S}",
    lambda t: f"{t.astimezone(INDIA):%d.%m.%Y %H:%M:%S}",
    lambda t: f"{t.astimezone(INDIA):%d/%m/%Y %I:%M:%S %p}",
    lambda t: f"{t.astimezone(INDIA):%Y%m%d%H%M%S}",
    lambda t: f"{t.timestamp():.3f}".replace(".", ","),
    lambda t: f"{t.timestamp():,.0f}",
    *(
        lambda t, zeros=zeros: f"{t.timestamp():.0f}{zeros}"
        for zeros in ("", ".0", "000", "0" * 6, "0" * 9)
    ),
]
MOMENTS = st.integers(10**9, 2 * 10**9).map(lambda second: datetime.fromtimestamp(second, UTC))


def read(*cells, zone=None, order=None):
    reader = Timestamps(zone, order)
    return reader.read(pl.Series(cells, dtype=pl.String)).to_list(), " ".join(reader.notes)


@given(st.lists(st.tuples(MOMENTS, st.sampled_from(SPELLINGS)), min_size=1, max_size=6))
def test_any_mixture_of_spellings_gives_the_same_moments(cells):
    times, _ = read(*(spell(moment) for moment, spell in cells), zone="Asia/Kolkata", order="dmy")
    assert times == [moment for moment, _ in cells]


def test_fractions_are_kept():
    times, _ = read("1773556800.123456", "1773556800123456789", "2026-03-15T06:40:00.123456789Z")
    assert {time.microsecond for time in times} == {123456}


def test_one_date_settles_the_order_of_all():
    assert [t.month for t in read("03/05/2026 06:40", "13/05/2026 06:40")[0]] == [5, 5]
    assert [t.month for t in read("03/05/2026 06:40", "03/13/2026 06:40")[0]] == [3, 3]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["03/05/2026 06:40"], "--date-order"),
        (["13/05/2026 06:40", "05/13/2026 06:40"], "day first and some the month"),
        (["1.77356E+12"], "spreadsheet has rounded"),
    ],
)
def test_what_is_ambiguous_or_lost_is_an_error(cells, said):
    with pytest.raises(InputError, match=said):
        read(*cells)


def test_assumptions_are_noted():
    assert read("2026-03-15T06:40:00Z")[1] == ""
    assert "read as UTC" in read("2026-03-15 06:40:00")[1]


def test_the_hours_in_which_the_clocks_change():
    assert read("2026-03-29 02:30:00", zone="Europe/Paris")[0] == [None]
    with pytest.raises(InputError, match=r"2026-10-25 02:30:00 comes twice.*\+0200 or \+0100"):
        read("2026-10-25 01:30:00", "x", "2026-10-25 02:30:00", zone="Europe/Paris")
    first, second = (datetime(2026, 10, 25, hour, 30, tzinfo=UTC) for hour in (0, 1))
    assert read("2026-10-25 02:30:00", zone="+0100")[0] == [second]
    named = read("2026-10-25 02:30:00 CEST", "2026-10-25 02:30:00 CET", zone="Europe/Paris")
    assert named[0] == [first, second]


def test_placeholders_and_words_are_no_times():
    cells = (
        "0",
        "17",
        "-1",
        "nan",
        "inf",
        "total",
        "06:40",
        "0001-01-01T00:00:00Z",
        "15-03-26x",
        None,
    )
    assert read(*cells)[0] == [None] * len(cells)


@given(st.lists(st.text("0123456789-+/:., TZE٣", max_size=26), min_size=1, max_size=5))
def test_fuzzed_cells_never_crash(cells):
    with suppress(InputError):
        assert len(read(*cells, zone="Europe/Paris")[0]) == len(cells)
