import pytest

from rca_agents.phrases import count, some, without_controls


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ("", ""),
        ("a", "a"),
        ("ab", "a and b"),
        ("abc", "a, b and c"),
        ("abcde", "a, b, c and 2 more"),
    ],
)
def test_a_list_is_cut_short(names, text):
    assert some(names) == text


def test_counts():
    assert [count(n, "row") for n in (0, 1, 1200)] == ["0 rows", "1 row", "1,200 rows"]


def test_outside_text_cannot_drive_a_terminal():
    assert without_controls("é\x1b[2J\nb") == "é [2J b"
