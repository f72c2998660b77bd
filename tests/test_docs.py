"""The manual's examples: `sh` and `python` blocks run, and `console` blocks use real flags."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from markdown_it import MarkdownIt

from rca_agents.cli.app import COMMANDS, build

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    tokens = MarkdownIt().parse(page.read_text())
    return [(t.info, t.content) for t in tokens if t.type == "fence" and t.info in languages]


@pytest.mark.full
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda page: page.name)
def test_the_examples_run_in_order(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in blocks(page, "sh", "python"):
        program = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*program, "-c", code],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@each_page
def test_commands_that_need_a_server_or_a_key_use_real_flags(page):
    commands = typer.main.get_command(build()).commands
    for _, text in blocks(page, "console"):
        for line in re.findall(r"^\$ .*?\brca ([a-z].*)", text.replace("\\\n", " "), re.MULTILINE):
            name, *words = shlex.split(line, comments=True)
            known = {flag for option in commands[name].params for flag in option.opts}
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_command_and_page_can_be_found():
    manual = "".join(page.read_text() for page in PAGES)

    assert [name for name in COMMANDS if f"rca {name}" not in manual] == []
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text()] == []
