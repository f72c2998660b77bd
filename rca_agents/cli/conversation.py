"""`rca chat`: follow-up questions and commands on one investigation."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from rca_agents.errors import InputError, RcaError
from rca_agents.protocols.view import cut
from rca_agents.report.progress import progress
from rca_agents.report.terminal import show_answer, show_hypotheses
from rca_agents.report.wording import printable
from rca_agents.runners.follow_up import components_named, follow_up
from rca_agents.runners.incident import Investigation, Observer, Telemetry
from rca_agents.runners.request import incident_from
from rca_agents.schema.incident import Incident
from rca_agents.schema.record import Record
from rca_agents.schema.settings import Settings
from rca_agents.toolkit.cards import cards

HELP = """\
Ask a question ("why not the database?", "look an hour earlier"), or use a command:
  /suspects           the survey's cards
  /evidence           the latest answer, with its evidence
  /hypotheses         each one, and its fate
  /examine COMPONENT  all its signals, and why it is or is not the cause
  /run CODE           a Python cell in the sandbox; alone, reads lines up to an empty one
  /window START END   investigate another window
  /continue           take up a question that Ctrl-C stopped
  /quit"""
SHOWN_CHARACTERS = 20_000
MOST_NAMED = 3


def converse(incident: Incident, telemetry: Telemetry, settings: Settings, out: Path) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 (line editing and history for input())

    chat = _Chat(incident, telemetry, settings, out)
    with chat.investigation:
        chat.attempt("/continue")
        chat.say(f"\n{HELP}")
        while True:
            try:
                line = input("\nrca> ").strip()
            except KeyboardInterrupt:
                continue
            except EOFError:
                break
            if line in ("/quit", "/exit", "quit", "exit"):
                break
            if line:
                chat.attempt(line)
    chat.say(f"The conversation is kept. To go on: rca resume {out} --chat")


class _Chat:
    def __init__(
        self, incident: Incident, telemetry: Telemetry, settings: Settings, out: Path
    ) -> None:
        self.investigation = Investigation(incident, telemetry, settings, out, self._observe)
        self._console = Console()
        self._showing: Observer | None = None

    def say(self, text: str) -> None:
        self._console.out(printable(text), highlight=False)

    def attempt(self, line: str) -> None:
        """Neither Ctrl-C nor a mistake ends the conversation."""
        try:
            self._handle(line)
        except KeyboardInterrupt:
            self.say("\nStopped. The conversation is kept; /continue takes the question up again.")
        except RcaError as error:
            self.say(f"error: {error}")

    def _handle(self, line: str) -> None:
        investigation, record = self.investigation, self.investigation.record
        word, _, rest = line.partition(" ")
        match word:
            case "/continue":
                self._answer(investigation.run)
            case "/suspects":
                self.say(cards(investigation.team.facts.survey(record)))
            case "/evidence":
                show_answer(record, self._console)
            case "/hypotheses":
                show_hypotheses(record.hypotheses, self._console)
            case "/examine":
                self._explain(rest, "Name a component; /suspects lists some.")
            case "/run":
                self._cell(rest or "\n".join(iter(_read_line, "")), "A cell typed by the user.")
            case "/window":
                self._move(rest.split())
            case _ if word.startswith("/"):
                self.say(HELP)
            case _:
                self._ask(line)

    def _ask(self, question: str) -> None:
        started = self.investigation.record.started
        incident = follow_up(started.incident, question)
        moved = (incident.start, incident.end) != (started.incident.start, started.incident.end)
        if started.settings.controller or moved:
            self._answer(lambda: self.investigation.ask(incident))
        else:
            self._explain(question, "With no model, name a component or use a command: /help.")

    def _move(self, times: list[str]) -> None:
        if len(times) != 2:
            raise InputError("Give two times without spaces, like 2026-03-05T06:40 or -30m.")
        before = self.investigation.record.started.incident
        window = incident_from(times[0], times[1], timezone=before.timezone)
        incident = before.model_copy(update={"start": window.start, "end": window.end})
        self._answer(lambda: self.investigation.ask(incident))

    def _explain(self, words: str, otherwise: str) -> None:
        facts, record = self.investigation.team.facts, self.investigation.record
        exact = facts.toolkit.resolve(words.strip())
        services = facts.toolkit.table("components").collect()["service"].drop_nulls().unique()
        named = [exact] if exact else components_named(words, services)[:MOST_NAMED]
        if not named:
            raise InputError(f"No component fits that. {otherwise}")
        survey = facts.survey(record)
        for component in named:
            suspect = facts.suspect(record, component)
            if suspect is None:
                self.say(f"{component} is not a suspect: nothing of it changed enough.")
            elif suspect in survey.suspects[: survey.causes]:
                self.say(f"{suspect.component} is the cause: {suspect.reason}")
            elif suspect.victim_of:
                self.say(f"{suspect.component} is a victim of {suspect.victim_of}.")
            else:
                place = survey.suspects.index(suspect) + 1
                self.say(f"{suspect.component} is only suspect {place}: {suspect.reason}")
            self._cell(f"tk.examine({component!r})", f"The user asked about {component}.")

    def _cell(self, code: str, purpose: str) -> None:
        result = self.investigation.cell(code, purpose).result
        lost = ", ".join(result.lost_variables)
        for text in (result.output, result.traceback, result.notice, lost and f"Lost: {lost}"):
            if text:
                self.say(cut(text.rstrip(), SHOWN_CHARACTERS))

    def _answer(self, work: Callable[[], object]) -> None:
        try:
            with progress(Console(stderr=True)) as self._showing:
                work()
        finally:
            self._showing = None
        show_answer(self.investigation.record, self._console)

    def _observe(self, record: Record) -> None:
        if self._showing:
            self._showing(record)


def _read_line() -> str:
    try:
        return input("...  ")
    except EOFError:
        return ""
