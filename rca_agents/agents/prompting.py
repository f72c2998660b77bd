"""Builds each role's prompt from the files in prompts/ and the protocol's view of the record.

What never changes comes first and the history only grows, so a provider can cache the prefix.
"""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from math import ceil
from pathlib import Path
from typing import Literal

import jinja2
from pydantic import BaseModel

from rca_agents.agents.budget import steps_taken
from rca_agents.agents.facts import Facts
from rca_agents.agents.guards.coverage import Ledger
from rca_agents.protocols import view
from rca_agents.protocols.view import Entry
from rca_agents.schema.event import Executed, Instructed, Started, Stopped
from rca_agents.schema.record import Record
from rca_agents.toolkit.cards import cards

CHARACTERS_PER_TOKEN = 3
"""Telemetry is dense in digits and names; prose has about four. No tokenizer is downloaded."""
_SHORTEST_ENTRY = 400
_LISTED_FILES = 40
_LISTED_IN_FOLDER = 5
_LISTED_CHARACTERS = 400


@dataclass(frozen=True)
class Prompt:
    system: str
    opening: str
    history: list[Entry]
    closing: str
    """The shared state and the request. Like the opening, it is never trimmed."""

    def tokens(self, parts: list[str], output: type[BaseModel]) -> int:
        size = _size([self.system, *parts]) + _schema_size(output)
        return ceil(size / CHARACTERS_PER_TOKEN)

    def fit(self, tokens: int, output: type[BaseModel]) -> list[str]:
        """Old steps shrink to a line, then go; the latest is cut only if that is not enough."""
        room = (tokens - self.tokens([self.opening, self.closing], output)) * CHARACTERS_PER_TOKEN
        texts = [entry.text for entry in self.history]
        for shorter in ([entry.brief for entry in self.history], [""] * len(texts)):
            for index in range(len(texts) - 1):
                if _size(texts) > room:
                    texts[index] = shorter[index]
        if texts and _size(texts) > room:
            texts[-1] = view.cut(texts[-1], max(room - 100, _SHORTEST_ENTRY))
        return [part for part in (self.opening, *texts, self.closing) if part]


def _size(parts: list[str]) -> int:
    """With the blank line that follows each when it is sent."""
    return sum(len(part) + 2 for part in parts if part)


def for_controller(record: Record, facts: Facts) -> Prompt:
    started = record.started
    settings, sees = started.settings, started.protocol.controller
    opening = [_objective(record)] if sees.objective else []
    if settings.guards.survey and settings.toolkit:
        opening.append("# Survey\n" + view.quoted("survey", cards(facts.survey(record))))
    closing = _render(
        "controller_turn",
        **_shared_state(record, sees.hypotheses),
        step=steps_taken(record) + 1,
        steps=settings.budget.steps,
        stopped=record.turn.last(Stopped) is not None,
    )
    # Without shared state, hypotheses are only what was said at a step, and are trimmed with it.
    inline = sees.hypotheses and not settings.guards.shared_state
    return Prompt(
        system=_render("controller", settings=settings, protocol=started.protocol),
        opening="\n\n".join(opening),
        history=view.controller_history(record, sees, inline),
        closing=closing,
    )


def for_executor(
    record: Record, task: int, manual: str, job: Literal["write", "summarise"]
) -> Prompt:
    started = record.started
    sees, instruction = started.protocol.executor, record.all(Instructed)[-1].instructions[task]
    tested = [h for h in record.hypotheses if sees.hypotheses and h.id == instruction.hypothesis]
    last = record.events[-1]
    closing = _render(
        "executor_turn",
        **_shared_state(record, sees.hypotheses),
        tested=view.describe_hypotheses(tested),
        instruction=instruction.text,
        job=job,
        retry=isinstance(last, Executed) and last.task == task,
    )
    return Prompt(
        system=_render("executor", settings=started.settings, manual=manual),
        opening=_objective(record) if sees.objective else "",
        history=view.executor_history(record, sees, task),
        closing=closing,
    )


def raw_files_manual(files: Mapping[str, Path]) -> str:
    """What an executor without the toolkit is told: each file, and each header once."""
    listed: list[tuple[str, int, str]] = []
    headers: set[str] = set()
    in_folder: Counter[Path] = Counter()
    for name, path in files.items():
        with path.open("rb") as file:
            lines = file.read(2**16).decode(errors="replace").splitlines()[:2] or [""]
        new = lines[0] not in headers and lines[0].replace("\t", "").lstrip("\ufeff").isprintable()
        headers.add(lines[0])
        in_folder[Path(name).parent] += 1
        if new or in_folder[Path(name).parent] <= _LISTED_IN_FOLDER:
            head = "\n".join(line[:_LISTED_CHARACTERS] for line in lines) if new else ""
            listed.append((name, path.stat().st_size, head))
    listed = listed[:_LISTED_FILES]
    return _render("raw_files", files=listed, more=len(files) - len(listed))


def _objective(record: Record) -> str:
    started = record.started
    return _render(
        "objective",
        incident=started.incident,
        first=record.all(Started)[0].incident,
        telemetry=started.telemetry,
        audit_trail=started.settings.audit_trail,
    )


def _shared_state(record: Record, sees_hypotheses: bool) -> dict[str, str]:
    if not record.started.settings.guards.shared_state:
        return {"hypotheses": "", "ledger": ""}
    hypotheses = view.describe_hypotheses(record.hypotheses) if sees_hypotheses else ""
    return {"hypotheses": hypotheses, "ledger": view.cut(str(Ledger(record)), 2000)}


@cache
def _schema_size(output: type[BaseModel]) -> int:
    return len(json.dumps(output.model_json_schema(), separators=(",", ":")))


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("prompts")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )


def _render(name: str, **values: object) -> str:
    return _templates().get_template(f"{name}.md").render(values).strip()
