import pytest
from hypothesis import given
from hypothesis import strategies as st

from rca_agents.errors import InputError
from rca_agents.runbooks.library import Library
from rca_agents.runbooks.markdown import parse_runbook

CELL = "```python\nprint(1)\n```"
INDENTED = "   " + CELL.replace("\n", "\n   ")


@pytest.mark.parametrize(
    "body",
    [
        f"1. Look.\n\n{INDENTED}\n\n2. Call the owner.",
        f"1. Look.\n\n{CELL}\n\n2. Call the owner.",
        f"- Look.\n\n{INDENTED}\n- Call the owner.",
        f"## Step 1\nLook.\n{CELL}\n## Step 2\nCall the owner.",
        f"## Step 1\n### How\nLook.\n{CELL}\n## Step 2\n### Who\nCall the owner.",
        f"## 503 errors\n1. Look.\n\n{CELL}\n\n2. Call the owner.",
        f"Look.\n\n{CELL}\n\n## Then\n1. Call the owner.",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_steps_and_cells_are_found_however_they_are_laid_out(body, newline):
    text = f"---\nalert: Hot\n---\n# Hot CPU\n\nIt burns.\n\n{body}\n".replace("\n", newline)

    runbook = parse_runbook("hot.md", text)

    assert runbook.title == "Hot CPU"
    assert runbook.about.startswith("alert: Hot It burns.")
    assert [step.code for step in runbook.steps] == ["print(1)", None]
    assert runbook.steps[0].text.endswith("Look.")
    assert runbook.steps[1].text.endswith("Call the owner.")


def test_a_shell_command_is_text_for_a_person():
    (step,) = parse_runbook("a.md", "1. Restart.\n   ```sh\n   kubectl delete pod\n   ```").steps

    assert (step.text, step.code) == ("Restart. kubectl delete pod", None)


@given(st.lists(st.sampled_from(["# a", "## 1", "1. b", "- c", "```py", "```", "---", "   x", ""])))
def test_any_markdown_is_a_runbook(lines):
    runbook = parse_runbook("name.md", "\n".join(lines))

    assert runbook.title
    assert all(step.text for step in runbook.steps)


@pytest.fixture
def library(tmp_path):
    (tmp_path / "pods").mkdir()
    (tmp_path / "pods/kube-pod-crash-looping.md").write_text("# A pod keeps restarting\n1. Check.")
    (tmp_path / "hot.md").write_text("# Processor throttled\n1. Check.", encoding="utf-16")
    (tmp_path / "full.MD").write_text("# No room\nThe volume fills up.\n1. Check the service.")
    return Library(tmp_path)


@pytest.mark.parametrize(
    ("alert", "name"),
    [
        ("HighCPUThrottling", "hot.md"),
        ("disk is filling", "full.MD"),
        ("restarts of cart", "pods/kube-pod-crash-looping.md"),
        ("the certificate of a service expires", None),
        ("", None),
    ],
)
def test_search_finds_the_runbook_that_fits_or_none(library, alert, name):
    found = library.search({alert: 1.0})

    assert (found and found.name) == name


@pytest.mark.parametrize(
    "url",
    [
        "https://runbooks.example/kubernetes/KubePodCrashLooping/",
        "https://git.example/blob/main/kube-pod-crash-looping.md?plain=1",
        "https://wiki.example/all#a-pod-keeps-restarting",
    ],
)
def test_an_alerts_url_picks_a_local_runbook_by_name(library, url):
    assert library.named(url).title == "A pod keeps restarting"
    assert library.named("https://runbooks.example/../../etc/passwd") is None


def test_a_folder_without_runbooks_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere: no Markdown files"):
        Library(tmp_path / "nowhere")
